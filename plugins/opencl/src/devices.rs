//! The platforms and their devices, and why there are none.

use std::env;
use std::path::Path;

use etalon_core::library::Library;
use etalon_core::{Device, DeviceKind, Error, Options, Result};
use etalon_gpu::pick;
use opencl3::device::{
    CL_DEVICE_GLOBAL_MEM_SIZE, CL_DEVICE_NAME, CL_DEVICE_TYPE, CL_DEVICE_TYPE_ALL,
    CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, get_device_ids,
};
use opencl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::platform::{self, CL_PLATFORM_NAME, CL_PLATFORM_VERSION};
use opencl3::types::{cl_device_id, cl_platform_id};

use crate::api::{Failed, cl};

const NO_LIBRARY: &str = "no OpenCL library (-2000): libOpenCL.so.1 cannot be loaded; install a \
                          loader, such as Debian's ocl-icd-libopencl1, and your device's driver";
const NO_PLATFORM: &str = "no OpenCL platform (-1001): the loader has no driver in \
                           /etc/OpenCL/vendors; install your device's, or pocl-opencl-icd for the CPU";

/// Asks for one property of a device, in the type that OpenCL gives it.
macro_rules! device_info {
    ($device:expr, $name:ident as $type:ty) => {{
        let (device, name) = ($device, format_args!(stringify!($name)));
        $crate::api::cl!(
            clGetDeviceInfo(device, name) = opencl3::device::get_device_info(device, $name)
        )
        .map(<$type>::from)
    }};
}
pub(crate) use device_info;

pub struct Platform {
    pub name: String,
    pub version: String,
    /// The reason, if there are none.
    devices: Result<Vec<Found>, String>,
}

#[derive(Clone)]
pub struct Found {
    pub id: cl_device_id,
    pub device: Device,
    /// Its place among the devices of all platforms.
    pub index: usize,
    pub platform: usize,
}

/// The library that opencl3 calls.
pub fn library() -> Result<Library> {
    let Some(paths) = env::var_os("OPENCL_DYLIB_PATH") else {
        return Library::open(Path::new("libOpenCL.so.1"))
            .map_err(|_| Error::unavailable(NO_LIBRARY));
    };
    // If none of these loads, opencl3 goes on to the system's library without a word.
    let tried = paths
        .to_string_lossy()
        .split(';')
        .map(|path| Library::open(Path::new(path)))
        .reduce(Result::or);
    tried
        .expect("a split has a part")
        .map_err(|why| Error::unavailable(format!("OPENCL_DYLIB_PATH: {why}")))
}

pub fn platforms() -> Result<Vec<Platform>> {
    library()?;
    let ids = match cl!(clGetPlatformIDs() = platform::get_platform_ids()) {
        Ok(ids) if !ids.is_empty() => ids,
        Ok(_) | Err(Failed { code: CL_PLATFORM_NOT_FOUND_KHR, .. }) => {
            return Err(Error::unavailable(NO_PLATFORM));
        }
        Err(Failed { code: DLOPEN_RUNTIME_LOAD_FAILED, .. }) => {
            return Err(Error::unavailable(NO_LIBRARY));
        }
        Err(failed) => return Err(Error::unavailable(failed)),
    };
    let (mut all, mut listed) = (Vec::new(), 0);
    for (index, id) in ids.into_iter().enumerate() {
        let text = |name| {
            cl!(clGetPlatformInfo(id, name) = platform::get_platform_info(id, name))
                .map(String::from)
        };
        let (name, version) = (text(CL_PLATFORM_NAME)?, text(CL_PLATFORM_VERSION)?);
        // One broken driver must not hide the devices of the others.
        let devices = match devices_of(id, index, listed) {
            Ok(devices) if devices.is_empty() => Err(format!(
                "the OpenCL platform {name} has no devices; check that its hardware is present, and \
                 that you may use it"
            )),
            listing => listing.map_err(|why| {
                format!("the OpenCL platform {name} cannot list its devices: {why}")
            }),
        };
        listed += devices.as_ref().map_or(0, Vec::len);
        all.push(Platform { name, version, devices });
    }
    Ok(all)
}

fn devices_of(
    id: cl_platform_id,
    platform: usize,
    first: usize,
) -> Result<Vec<Found>, Failed<'static>> {
    let describe = |(index, id)| {
        let kind = match device_info!(id, CL_DEVICE_TYPE as u64)? {
            // A simulator claims every type, and is none of them.
            bits if bits & CL_DEVICE_TYPE_CPU != 0 && bits & CL_DEVICE_TYPE_GPU != 0 => {
                DeviceKind::OTHER
            }
            bits if bits & CL_DEVICE_TYPE_CPU != 0 => DeviceKind::CPU,
            bits if bits & CL_DEVICE_TYPE_GPU != 0 => DeviceKind::GPU,
            _ => DeviceKind::OTHER,
        };
        let name = device_info!(id, CL_DEVICE_NAME as String)?.trim().to_owned();
        let memory_bytes = if kind == DeviceKind::CPU {
            0
        } else {
            device_info!(id, CL_DEVICE_GLOBAL_MEM_SIZE as u64)?
        };
        Ok(Found { id, device: Device { name, kind, memory_bytes }, index, platform })
    };
    (first..)
        .zip(cl!(clGetDeviceIDs(id) = get_device_ids(id, CL_DEVICE_TYPE_ALL))?)
        .map(describe)
        .collect()
}

/// The devices of these platforms, of which there is at least one.
fn usable(platforms: &[Platform]) -> Result<Vec<&Found>> {
    let found: Vec<_> =
        platforms.iter().flat_map(|platform| platform.devices.iter().flatten()).collect();
    if found.is_empty() {
        let reasons: Vec<_> =
            platforms.iter().filter_map(|platform| platform.devices.clone().err()).collect();
        return Err(Error::unavailable(reasons.join("; ")));
    }
    Ok(found)
}

fn full_name(platforms: &[Platform], found: &Found) -> String {
    format!(
        "{}, on platform {}: {}",
        found.device.name, found.platform, platforms[found.platform].name
    )
}

/// Every device, named with its platform.
pub fn list() -> Result<Vec<Device>> {
    let platforms = platforms()?;
    let named =
        |found: &Found| Device { name: full_name(&platforms, found), ..found.device.clone() };
    Ok(usable(&platforms)?.into_iter().map(named).collect())
}

/// The device that the options `platform` and `device` name; by default the first GPU, or else CPU.
pub fn choose(platforms: &[Platform], options: &Options) -> Result<Found> {
    let among = match options.get::<String>("platform")? {
        None => usable(platforms)?,
        Some(wanted) => {
            let names: Vec<_> = platforms.iter().map(|platform| platform.name.as_str()).collect();
            usable(std::slice::from_ref(&platforms[pick("platform", &wanted, &names)?]))?
        }
    };
    let index = match options.get::<String>("device")? {
        None => {
            let first = |kind| among.iter().position(|found| found.device.kind == kind);
            first(DeviceKind::GPU).or(first(DeviceKind::CPU)).unwrap_or(0)
        }
        Some(wanted) => {
            let names: Vec<_> = among.iter().map(|found| found.device.name.as_str()).collect();
            pick("device", &wanted, &names)?
        }
    };
    Ok(among[index].clone())
}
