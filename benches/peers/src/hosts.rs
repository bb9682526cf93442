//! The same small host, through fpgart and through each crate.

use std::time::Instant;
use std::{fs, ptr};

use anyhow::Result;

pub trait Host: Sized {
    fn open(path: &str, bytes: usize) -> Result<Self>;
    fn launch(&mut self, n: i32) -> Result<()>;
    fn finish(&mut self) -> Result<()>;
    fn there_and_back(&mut self, data: &mut [u8]) -> Result<()>;

    /// Seconds for one. Every host waits after 64 launches, as XRT fails with many more in flight.
    fn time(path: &str, task: &str, count: i32, bytes: usize) -> Result<f64> {
        let (mut host, mut data) = (Self::open(path, bytes)?, vec![1; bytes]);
        host.launch(0)?;
        host.finish()?;
        host.there_and_back(&mut data)?;
        let start = Instant::now();
        for n in 0..count {
            if task == "transfer" { host.there_and_back(&mut data) } else { host.launch(n) }?;
            if task == "round-trip" || n % 64 == 63 {
                host.finish()?;
            }
        }
        host.finish()?;
        let seconds = start.elapsed().as_secs_f64() / f64::from(count);
        std::mem::forget(host);
        Ok(seconds)
    }
}

pub struct Fpgart(fpgart::Kernel, fpgart::Buffer<u8>);

impl Host for Fpgart {
    fn open(path: &str, bytes: usize) -> Result<Self> {
        let design = fpgart::load(path)?;
        Ok(Self(design.kernel("put")?, design.device().buffer(bytes)?))
    }

    fn launch(&mut self, n: i32) -> Result<()> {
        Ok(self.0.launch((&self.1, n)).map(fpgart::Launch::detach)?)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(self.1.device().finish()?)
    }

    fn there_and_back(&mut self, data: &mut [u8]) -> Result<()> {
        Ok(self.1.write(data).and_then(|_| self.1.read(data)).map(drop)?)
    }
}

pub struct Ocl(ocl::Queue, ocl::Kernel, ocl::Buffer<u8>);

impl Host for Ocl {
    fn open(path: &str, bytes: usize) -> Result<Self> {
        let (context, file) = (ocl::Context::builder().build()?, fs::read(path)?);
        let device = context.devices()[0];
        let program = match path.ends_with(".xclbin") {
            true => ocl::Program::builder().binaries(&[&file]).devices(device).build(&context)?,
            false => ocl::Program::builder()
                .src(String::from_utf8(file)?)
                .devices(device)
                .build(&context)?,
        };
        let queue = ocl::Queue::new(&context, device, None)?;
        let buffer = ocl::Buffer::builder().queue(queue.clone()).len(bytes).build()?;
        let mut kernel = ocl::Kernel::builder();
        kernel
            .program(&program)
            .name("put")
            .queue(queue.clone())
            .global_work_size(1)
            .local_work_size(1);
        // SAFETY: the kernel writes four of the buffer's bytes.
        let kernel = unsafe { kernel.disable_arg_type_check() }.arg(&buffer).arg(0_i32).build()?;
        Ok(Self(queue, kernel, buffer))
    }

    fn launch(&mut self, n: i32) -> Result<()> {
        self.1.set_arg(1, n)?;
        // SAFETY: as above.
        Ok(unsafe { self.1.enq() }?)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(self.0.finish()?)
    }

    fn there_and_back(&mut self, data: &mut [u8]) -> Result<()> {
        self.2.write(&*data).enq()?;
        Ok(self.2.read(data).enq()?)
    }
}

pub struct Opencl3(
    opencl3::command_queue::CommandQueue,
    opencl3::kernel::Kernel,
    opencl3::memory::Buffer<u8>,
);

// SAFETY, for each call: the arguments match the kernel's, and transfers block.
impl Host for Opencl3 {
    fn open(path: &str, bytes: usize) -> Result<Self> {
        use opencl3::{command_queue, context, device, kernel, memory, program::Program};
        let device = device::Device::new(device::get_all_devices(device::CL_DEVICE_TYPE_ALL)?[0]);
        let (context, file) = (context::Context::from_device(&device)?, fs::read(path)?);
        let program = match path.ends_with(".xclbin") {
            true => Program::create_and_build_from_binary(&context, &[&file], "")?,
            false => Program::create_and_build_from_source(&context, str::from_utf8(&file)?, "")
                .map_err(anyhow::Error::msg)?,
        };
        #[allow(deprecated, reason = "the FPGA runtimes have only this call")]
        let queue = command_queue::CommandQueue::create_default(&context, 0)?;
        let kernel = kernel::Kernel::create(&program, "put")?;
        let buffer = unsafe {
            memory::Buffer::create(&context, memory::CL_MEM_READ_WRITE, bytes, ptr::null_mut())
        }?;
        unsafe { kernel.set_arg(0, &memory::ClMem::get(&buffer)) }?;
        std::mem::forget((context, program));
        Ok(Self(queue, kernel, buffer))
    }

    fn launch(&mut self, n: i32) -> Result<()> {
        unsafe { self.1.set_arg(1, &n) }?;
        Ok(unsafe { self.0.enqueue_nd_range_kernel(self.1.get(), 1, ptr::null(), &1, &1, &[]) }
            .map(drop)?)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(self.0.finish()?)
    }

    fn there_and_back(&mut self, data: &mut [u8]) -> Result<()> {
        unsafe { self.0.enqueue_write_buffer(&mut self.2, 1, 0, data, &[]) }?;
        Ok(unsafe { self.0.enqueue_read_buffer(&self.2, 1, 0, data, &[]) }.map(drop)?)
    }
}
