//! An open device: its context, its queue, its memory and its clock.

use std::time::Duration;
use std::{env, ptr};

use etalon_core::library::steering;
use etalon_core::{Device, DeviceKind, Error, Facts, Options, Result, Status, trace};
use opencl3::command_queue::{
    CL_QUEUE_PROFILING_ENABLE, create_command_queue, enqueue_marker_with_wait_list,
    enqueue_read_buffer, enqueue_write_buffer, finish,
};
use opencl3::context::context::create_context;
use opencl3::device::{
    CL_DEVICE_EXTENSIONS, CL_DEVICE_MAX_COMPUTE_UNITS, CL_DEVICE_MAX_MEM_ALLOC_SIZE,
    CL_DEVICE_VERSION, CL_DRIVER_VERSION,
};
use opencl3::error_codes::CL_INVALID_BUFFER_SIZE;
use opencl3::event::{
    CL_EVENT_COMMAND_EXECUTION_STATUS, CL_PROFILING_COMMAND_END, get_event_info,
    get_event_profiling_info,
};
use opencl3::memory::{CL_MEM_READ_WRITE, create_buffer};
use opencl3::types::{CL_BLOCKING, cl_device_id};

use crate::api::{Failed, Owned, cl};
use crate::devices::{self, device_info};

/// What PoCL, before and since its version 4, takes as its number of threads.
const THREAD_VARIABLES: [&str; 2] = ["POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"];

/// Sets a variable that the user has not. Call it only before the driver is loaded.
pub fn set_by_default(variable: &str, value: &str) {
    if env::var_os(variable).is_none() {
        // SAFETY: a worker has one thread until a driver starts more.
        unsafe { env::set_var(variable, value) };
    }
}

/// The fields are in the order in which they must be released.
pub struct Queue {
    /// The timer's first and second mark.
    marks: [Option<Owned>; 2],
    pub queue: Owned,
    pub context: Owned,
    pub id: cl_device_id,
    pub units: usize,
    device: Device,
    has_fp64: bool,
    facts: Facts,
}

impl Queue {
    fn mark(&self) -> Result<Option<Owned>> {
        let queue = self.queue.raw;
        // SAFETY: the queue is live, and the list is empty.
        let mark = unsafe {
            cl!(clEnqueueMarkerWithWaitList(queue) =
                enqueue_marker_with_wait_list(queue, 0, ptr::null()))
        };
        Ok(Some(Owned::event(mark?)))
    }
}

impl etalon_gpu::Queue for Queue {
    type Memory = Owned;

    fn devices() -> Result<Vec<Device>> {
        devices::list()
    }

    fn open(options: &Options) -> Result<Queue> {
        let mut facts = steering(&["POCL_", "OCLGRIND_", "OPENCL_"]);
        let threads = options.threads()?.to_string();
        THREAD_VARIABLES.iter().for_each(|variable| set_by_default(variable, &threads));
        let platforms = devices::platforms()?;
        let devices::Found { id, device, index, platform } = devices::choose(&platforms, options)?;
        trace::on_device(index);
        let units = device_info!(id, CL_DEVICE_MAX_COMPUTE_UNITS as u32)? as usize;
        facts.extend([
            (
                "platform".into(),
                format!("{}: {}", platforms[platform].name, platforms[platform].version),
            ),
            ("device_version".into(), device_info!(id, CL_DEVICE_VERSION as String)?),
            ("driver".into(), device_info!(id, CL_DRIVER_VERSION as String)?),
            ("compute_units".into(), units.to_string()),
        ]);
        let extensions = device_info!(id, CL_DEVICE_EXTENSIONS as String)?;
        let has_fp64 = extensions.split(' ').any(|name| name == "cl_khr_fp64");
        let context = Owned::context(cl!(
            clCreateContext(id) = create_context(&[id], ptr::null(), None, ptr::null_mut())
        )?);
        // SAFETY: the device is the context's.
        let queue = unsafe {
            cl!(clCreateCommandQueue(context, id) =
                create_command_queue(context.raw, id, CL_QUEUE_PROFILING_ENABLE))
        };
        Ok(Queue {
            marks: [None, None],
            queue: Owned::queue(queue?),
            context,
            id,
            units,
            device,
            has_fp64,
            facts,
        })
    }

    fn device(&self) -> &Device {
        &self.device
    }

    fn has_fp64(&self) -> bool {
        self.has_fp64
    }

    fn threads(&self) -> usize {
        if self.device.kind == DeviceKind::CPU { self.units } else { 1 }
    }

    fn facts(&self) -> Facts {
        self.facts.clone()
    }

    fn alloc(&self, bytes: usize) -> Result<Owned> {
        let context = self.context.raw;
        // SAFETY: the context is live, and no host memory is lent.
        match unsafe {
            cl!(clCreateBuffer(context, bytes) =
                create_buffer(context, CL_MEM_READ_WRITE, bytes, ptr::null_mut()))
        } {
            Err(Failed { code: CL_INVALID_BUFFER_SIZE, .. }) => {
                let most = device_info!(self.id, CL_DEVICE_MAX_MEM_ALLOC_SIZE as u64)?;
                let why = format!(
                    "out of memory: a buffer of {bytes} bytes, but the device allows {most}"
                );
                Err(Error::new(Status::OUT_OF_MEMORY, why))
            }
            created => Ok(Owned::memory(created?)),
        }
    }

    fn write(&self, buffer: &Owned, offset: usize, data: &[u8]) -> Result<()> {
        let (queue, from, bytes) = (self.queue.raw, data.as_ptr().cast(), data.len());
        // SAFETY: the call blocks until it has read the data, and the driver checks the range.
        Owned::event(unsafe {
            cl!(clEnqueueWriteBuffer(queue, buffer, offset, bytes) = enqueue_write_buffer(
                queue,
                buffer.raw,
                CL_BLOCKING,
                offset,
                bytes,
                from,
                0,
                ptr::null()
            ))
        }?);
        // A blocking write promises only that the data has been taken, not that it has arrived.
        Ok(cl!(clFinish(queue) = finish(queue))?)
    }

    fn read(&self, buffer: &Owned, offset: usize, data: &mut [u8]) -> Result<()> {
        let (queue, to, bytes) = (self.queue.raw, data.as_mut_ptr().cast(), data.len());
        // SAFETY: the call blocks until it has written the data, and the driver checks the range.
        Owned::event(unsafe {
            cl!(clEnqueueReadBuffer(queue, buffer, offset, bytes) = enqueue_read_buffer(
                queue,
                buffer.raw,
                CL_BLOCKING,
                offset,
                bytes,
                to,
                0,
                ptr::null()
            ))
        }?);
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        let queue = self.queue.raw;
        Ok(cl!(clFinish(queue) = finish(queue))?)
    }

    fn start_timer(&mut self) -> Result<()> {
        self.marks = [self.mark()?, None];
        Ok(())
    }

    fn stop_timer(&mut self) -> Result<()> {
        self.marks[1] = self.mark()?;
        Ok(())
    }

    fn elapsed(&mut self) -> Result<Duration> {
        let time = |mark: &Option<Owned>| -> Result<u64> {
            let event = mark.as_ref().expect("the timer has been started and stopped").raw;
            // clFinish succeeds after a command has been aborted; only its event tells.
            let code =
                cl!(clGetEventInfo(event) =
                    get_event_info(event, CL_EVENT_COMMAND_EXECUTION_STATUS))?
                .into();
            if code < 0 {
                return Err(Failed { function: "a command in the queue", code }.into());
            }
            Ok(cl!(clGetEventProfilingInfo(event) =
                get_event_profiling_info(event, CL_PROFILING_COMMAND_END))?
            .into())
        };
        let (start, stop) = (time(&self.marks[0])?, time(&self.marks[1])?);
        Ok(Duration::from_nanos(stop.saturating_sub(start)))
    }
}
