//! One of ggml's devices, set up as llama.cpp sets it up.

use std::ffi::{CString, c_char, c_int, c_void};
use std::path::PathBuf;

use etalon_core::library::{self, Library};
use etalon_core::{DeviceKind, Dtype, Error, Facts, Result, trace};

use crate::api::{Api, Handle, Raw, call, device_type, name};
use crate::library::Loaded;
use crate::types;

/// `GGML_MAX_N_THREADS`.
const MAX_THREADS: usize = 512;

/// `struct ggml_type_traits_cpu`, up to the type that a product converts its activations to.
#[repr(C)]
struct TypeTraits {
    _from_float_and_vec_dot: [*const c_void; 2],
    vec_dot_type: c_int,
}

/// `struct ggml_backend_feature`.
#[repr(C)]
struct Feature {
    name: *const c_char,
    value: *const c_char,
}

pub struct Device {
    pub api: Api,
    pub raw: Raw,
    // Before the thread pool, so that it is freed first.
    pub backend: Handle,
    _thread_pool: Option<Handle>,
    pub buffer_type: Raw,
    /// Those that repack weights for faster kernels, the best first.
    pub extra_buffer_types: Vec<Raw>,
    /// Whether this is ggml's own CPU backend, which takes any address and most strides.
    pub is_cpu: bool,
    /// The bytes that a tensor's address must be a multiple of, except in a copy.
    pub alignment: usize,
    pub is_before_1: bool,
    /// The file of its backend's code.
    file: Option<PathBuf>,
    pub threads: usize,
    pub facts: Facts,
}

/// The name of each device, and its description for `etalon backends`.
pub fn list(api: &Api) -> Vec<(String, etalon_core::Device)> {
    let describe = |index| {
        let raw = call!(api.backend_dev_get, index);
        let (own, mut free, mut total) = (name(call!(api.backend_dev_name, raw)), 0, 0);
        let kind = match call!(api.backend_dev_type, raw) {
            device_type::GPU => DeviceKind::GPU,
            // The numbers of integrated GPUs and of accelerators such as BLAS differ between versions.
            _ if call!(api.backend_buft_is_host, call!(api.backend_dev_buffer_type, raw)) => {
                DeviceKind::CPU
            }
            _ => DeviceKind::GPU,
        };
        if kind == DeviceKind::GPU {
            call!(api.backend_dev_memory, raw, &mut free, &mut total);
        }
        let description = name(call!(api.backend_dev_description, raw));
        let name = format!("{own}: {}", description.trim());
        (own, etalon_core::Device { name, kind, memory_bytes: total as u64 })
    };
    (0..call!(api.backend_dev_count)).map(describe).collect()
}

fn is_cpu(api: &Api, index: usize) -> bool {
    call!(api.backend_dev_type, call!(api.backend_dev_get, index)) == device_type::CPU
}

/// The functions that a backend offers beyond the common ones.
struct Extensions<'a>(&'a Api, Raw);

impl Extensions<'_> {
    fn address(&self, function: &str) -> Option<*const c_void> {
        let (api, function) = (self.0, CString::new(function).ok()?);
        let registry = call!(api.backend_dev_backend_reg, self.1);
        let address = call!(api.backend_reg_get_proc_address, registry, function.as_ptr());
        (!address.is_null()).then_some(address)
    }

    /// # Safety
    /// `F` is the type of that function's pointer.
    unsafe fn function<F: Copy>(&self, name: &str) -> Option<F> {
        // SAFETY: the address is not null, and `F` is the type of this function's pointer.
        self.address(name).map(|address| unsafe { std::mem::transmute_copy(&address) })
    }

    /// Whether the backend takes a thread count.
    fn set_threads(&self, backend: &Handle, threads: usize) -> bool {
        // SAFETY: the type is `ggml_backend_set_n_threads_t`.
        let set: Option<unsafe extern "C" fn(Raw, c_int)> =
            unsafe { self.function("ggml_backend_set_n_threads") };
        set.inspect(|set| call!(set, backend.raw, threads as c_int)).is_some()
    }

    /// Without a pool, a build that lacks OpenMP starts its threads anew for every graph.
    fn attach_thread_pool(&self, backend: &Handle, threads: usize) -> Result<Option<Handle>> {
        // SAFETY: the types are those of ggml-cpu.h.
        let functions = unsafe {
            (
                self.function::<unsafe extern "C" fn(Raw) -> Raw>("ggml_threadpool_new"),
                self.function::<unsafe extern "C" fn(Raw)>("ggml_threadpool_free"),
                self.function::<unsafe extern "C" fn(Raw, Raw)>("ggml_backend_cpu_set_threadpool"),
            )
        };
        let (Some(new), Some(free), Some(attach)) = functions else { return Ok(None) };
        // Room for `struct ggml_threadpool_params` several times over. Only the library reads it.
        let mut params = [0u64; MAX_THREADS];
        let params = params.as_mut_ptr().cast();
        call!(self.0.threadpool_params_init, params, threads as c_int);
        let pool = Handle::new("threadpool_new", call!(new, params), free)?;
        call!(attach, backend.raw, pool.raw);
        Ok(Some(pool))
    }

    fn extra_buffer_types(&self) -> Vec<Raw> {
        // SAFETY: the type is `ggml_backend_dev_get_extra_bufts_t`, whose list is null or ends in null.
        unsafe {
            let get = self.function::<unsafe extern "C" fn(Raw) -> *const Raw>(
                "ggml_backend_dev_get_extra_bufts",
            );
            let Some(list) = get.map(|get| get(self.1)).filter(|list| !list.is_null()) else {
                return Vec::new();
            };
            (0..).map(|index| *list.add(index)).take_while(|own| !own.is_null()).collect()
        }
    }

    /// Such as `AVX2` and `OPENMP`.
    fn features(&self) -> Vec<String> {
        let registry = call!(self.0.backend_dev_backend_reg, self.1);
        let shown = |feature: &Feature| match name(feature.value).as_str() {
            "1" => name(feature.name),
            value => format!("{}={value}", name(feature.name)),
        };
        // SAFETY: the type is `ggml_backend_get_features_t`, whose list ends in a feature with no name.
        unsafe {
            let get = self.function::<unsafe extern "C" fn(Raw) -> *const Feature>(
                "ggml_backend_get_features",
            );
            let Some(list) = get.map(|get| get(registry)) else { return Vec::new() };
            let features = (0..).map(|index| &*list.add(index));
            features.take_while(|feature| !feature.name.is_null()).map(shown).collect()
        }
    }
}

impl Device {
    /// The device that the user names, or else the CPU.
    pub fn open(loaded: Loaded, wanted: Option<&str>, threads: usize) -> Result<Device> {
        let Loaded { api, file: registry_file, version, is_before_1 } = loaded;
        let mut all = list(&api);
        let index = match wanted {
            None => (0..all.len()).find(|&index| is_cpu(&api, index)).ok_or_else(|| {
                Error::unavailable("this ggml has no CPU backend, so name another by device=")
            })?,
            Some(wanted) => match all.iter().position(|own| own.0.eq_ignore_ascii_case(wanted)) {
                Some(index) => index,
                None => {
                    let names = Vec::from_iter(all.iter().map(|(_, own)| own.name.as_str()));
                    etalon_gpu::pick("device", wanted, &names)?
                }
            },
        };
        trace::on_device(index);
        let ((own_name, listed), raw) = (all.swap_remove(index), call!(api.backend_dev_get, index));
        let backend = call!(api.backend_dev_init, raw, std::ptr::null());
        let backend = Handle::new("backend_dev_init", backend, api.backend_free)
            .map_err(|_| Error::unavailable(format!("ggml could not start {own_name}")))?;

        let (extensions, threads) = (Extensions(&api, raw), threads.min(MAX_THREADS));
        let threads = if extensions.set_threads(&backend, threads) { threads } else { 1 };
        let thread_pool = extensions.attach_thread_pool(&backend, threads)?;
        let extra_buffer_types = extensions.extra_buffer_types();
        let file = extensions.address("ggml_backend_get_features").and_then(library::file_of);
        let (buffer_type, is_cpu) = (call!(api.backend_dev_buffer_type, raw), is_cpu(&api, index));
        let alignment = if is_cpu { 1 } else { call!(api.backend_buft_get_alignment, buffer_type) };

        let names = extra_buffer_types.iter().map(|&own| name(call!(api.backend_buft_name, own)));
        let facts = [
            ("device", if is_cpu { String::new() } else { listed.name }),
            ("device_kind", listed.kind.to_string()),
            ("library", file.as_ref().unwrap_or(&registry_file).display().to_string()),
            ("library_version", version),
            ("kernel", extensions.features().join(" ")),
            ("extra_buffer_types", Vec::from_iter(names).join(" ")),
        ];
        let facts = facts.into_iter().filter(|(_, value)| !value.is_empty());
        Ok(Device {
            facts: facts.map(|(key, value)| (key.to_owned(), value)).collect(),
            api,
            raw,
            backend,
            _thread_pool: thread_pool,
            buffer_type,
            extra_buffer_types,
            is_cpu,
            alignment,
            is_before_1,
            file,
            threads,
        })
    }

    /// Whether a product with weights in f16 or bf16 rounds its activations to that type.
    ///
    /// The CPU backend says so in its table. Another device is taken to, since it has no way to tell.
    pub fn rounds_activations(&self, weights: Dtype) -> bool {
        let converted_to = || {
            let backend = Library::open(self.file.as_ref().filter(|_| self.is_cpu)?).ok()?;
            // SAFETY: the type is that of ggml-cpu.h, and the function gives a row of a constant table.
            unsafe {
                let traits = backend.function::<unsafe extern "C" fn(c_int) -> *const TypeTraits>(
                    "ggml_get_type_traits_cpu",
                )?;
                Some((*traits(types::number(weights).ok()?)).vec_dot_type)
            }
        };
        converted_to() != types::number(Dtype::F32).ok()
    }

    pub fn supports(&self, node: Raw) -> bool {
        call!(self.api.backend_dev_supports_op, self.raw, node)
    }
}
