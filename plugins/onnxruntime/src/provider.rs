//! Execution providers. One that is asked for must run the model, or there is no result.

use std::ptr::null;

use etalon_core::library;
use etalon_core::{Error, Options, Result};
use ort_sys::{OrtApi, OrtSessionOptions};

use crate::api::{Owned, c_string, call, get};

const SUFFIX: &str = "ExecutionProvider";

pub struct Provider {
    /// As the library spells it, without the suffix.
    pub name: String,
    /// Whether nodes that it lacks may run on the CPU.
    pub falls_back: bool,
}

fn available(api: &OrtApi) -> Result<Vec<String>> {
    let (mut names, mut count) = (std::ptr::null_mut(), 0);
    // SAFETY: the call gives a list of so many strings, which is released once they are copied.
    unsafe {
        call!(api, GetAvailableProviders(&mut names, &mut count))?;
        let all = (0..count as usize).filter_map(|index| library::text(*names.add(index)));
        let all = all.map(|name| name.trim_end_matches(SUFFIX).to_owned()).collect();
        call!(api, ReleaseAvailableProviders(names, count)).map(|()| all)
    }
}

impl Provider {
    pub fn new(api: &OrtApi, options: &Options) -> Result<Provider> {
        let asked = options.get::<String>("provider")?.unwrap_or_else(|| "cpu".to_owned());
        let all = available(api)?;
        let is_it = |name: &&String| {
            [*name, &format!("{name}{SUFFIX}")].iter().any(|own| own.eq_ignore_ascii_case(&asked))
        };
        let name = all.iter().find(is_it).cloned().ok_or_else(|| {
            let all = all.join(", ").to_lowercase();
            Error::unavailable(format!(
                "this build has no execution provider `{asked}`, but only {all}"
            ))
        })?;
        Ok(Provider { name, falls_back: options.get("fallback")?.unwrap_or(false) })
    }

    pub fn is_cpu(&self) -> bool {
        self.name == "CPU"
    }

    pub fn add_to(&self, api: &OrtApi, options: &Owned<OrtSessionOptions>) -> Result<()> {
        if self.is_cpu() {
            return Ok(());
        }
        // SAFETY: the options are live, and each string outlives its call.
        let added = unsafe {
            if !self.falls_back {
                let key = c"session.disable_cpu_ep_fallback";
                call!(api, AddSessionConfigEntry(options.0, key.as_ptr(), c"1".as_ptr()))?;
            }
            match self.name.as_str() {
                "CUDA" => get!(api, CreateCUDAProviderOptions()).and_then(|own| {
                    let own = Owned(own, api.ReleaseCUDAProviderOptions);
                    // It would round f32 factors to TF32.
                    let (key, value) = (c"use_tf32".as_ptr(), c"0".as_ptr());
                    call!(api, UpdateCUDAProviderOptions(own.0, &key, &value, 1))?;
                    call!(api, SessionOptionsAppendExecutionProvider_CUDA_V2(options.0, own.0))
                }),
                name => {
                    let name = c_string(format!("{name}{SUFFIX}"))?;
                    call!(
                        api,
                        SessionOptionsAppendExecutionProvider(
                            options.0,
                            name.as_ptr(),
                            null(),
                            null(),
                            0
                        )
                    )
                }
            }
        };
        added.map_err(|why| {
            Error::unavailable(format!("the execution provider {} cannot be had: {why}", self.name))
        })
    }
}
