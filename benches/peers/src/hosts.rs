//! The same small host, through fpgart and through each crate.

use std::time::Instant;
use std::{fs, ptr};

use anyhow::Result;

/// One measurement. The kernel takes `pairs` buffers, and then as many numbers.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub name: &'a str,
    pub count: i32,
    pub bytes: usize,
    pub pairs: u32,
    /// The host waits after this many.
    pub queue: i32,
}

impl Task<'_> {
    fn kernel(&self) -> String {
        format!("put{}", self.pairs)
    }
}

pub trait Host: Sized {
    fn open(path: &str, task: Task<'_>) -> Result<Self>;
    /// Only the last number changes.
    fn launch(&mut self, n: i32) -> Result<()>;
    fn finish(&mut self) -> Result<()>;
    fn there_and_back(&mut self, data: &mut [u8]) -> Result<()>;

    /// Seconds for one.
    fn time(path: &str, task: Task<'_>) -> Result<f64> {
        let (mut host, mut data) = (Self::open(path, task)?, vec![1; task.bytes]);
        let (Task { count, queue, .. }, is_transfer) = (task, task.name == "transfer");
        host.launch(0)?;
        host.finish()?;
        host.there_and_back(&mut data)?;
        let start = Instant::now();
        for n in 0..count {
            if is_transfer { host.there_and_back(&mut data) } else { host.launch(n) }?;
            if (n + 1) % queue == 0 {
                host.finish()?;
            }
        }
        host.finish()?;
        let seconds = start.elapsed().as_secs_f64() / f64::from(count);
        std::mem::forget(host);
        Ok(seconds)
    }
}

type Buffers = &'static [fpgart::Buffer<u8>];

/// With `IS_BOUND`, the arguments are bound once.
pub struct Fpgart<const IS_BOUND: bool>(fpgart::Kernel, Buffers, fpgart::Bound<'static>);

impl<const IS_BOUND: bool> Host for Fpgart<IS_BOUND> {
    fn open(path: &str, task: Task<'_>) -> Result<Self> {
        let design = fpgart::load(path)?;
        let buffers = (0..task.pairs).map(|_| design.device().buffer(task.bytes));
        let buffers: Buffers = buffers.collect::<Result<Vec<_>, _>>()?.leak();
        let args =
            buffers.iter().map(fpgart::Arg::from).chain((0..task.pairs as i32).map(Into::into));
        let kernel = design.kernel(&task.kernel())?;
        let bound = kernel.bind(Vec::from_iter(args))?;
        Ok(Self(kernel, buffers, bound))
    }

    fn launch(&mut self, n: i32) -> Result<()> {
        let launch = match self.1 {
            all if IS_BOUND => self.2.set_at(2 * all.len() - 1, n)?.launch(),
            [a, b, c, d, e, f] => self.0.launch((a, b, c, d, e, f, 0, 1, 2, 3, 4, n)),
            one => self.0.launch((&one[0], n)),
        };
        Ok(launch.map(fpgart::Launch::detach)?)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(self.1[0].device().finish()?)
    }

    fn there_and_back(&mut self, data: &mut [u8]) -> Result<()> {
        Ok(self.1[0].write(data).and_then(|_| self.1[0].read(data)).map(drop)?)
    }
}

pub struct Ocl(ocl::Queue, ocl::Kernel, Vec<ocl::Buffer<u8>>, u32);

impl Host for Ocl {
    fn open(path: &str, task: Task<'_>) -> Result<Self> {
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
        let buffer = |_| ocl::Buffer::builder().queue(queue.clone()).len(task.bytes).build();
        let buffers = (0..task.pairs).map(buffer).collect::<Result<Vec<_>, _>>()?;
        let mut kernel = ocl::Kernel::builder();
        kernel.program(&program).name(task.kernel()).queue(queue.clone());
        // SAFETY: the kernel writes four bytes of each buffer.
        unsafe { kernel.disable_arg_type_check() }.global_work_size(1).local_work_size(1);
        let kernel = buffers.iter().fold(&mut kernel, |kernel, buffer| kernel.arg(buffer));
        let kernel = (0..task.pairs).fold(kernel, |kernel, number| kernel.arg(number)).build()?;
        Ok(Self(queue, kernel, buffers, 2 * task.pairs - 1))
    }

    fn launch(&mut self, n: i32) -> Result<()> {
        self.1.set_arg(self.3, n)?;
        // SAFETY: as above.
        Ok(unsafe { self.1.enq() }?)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(self.0.finish()?)
    }

    fn there_and_back(&mut self, data: &mut [u8]) -> Result<()> {
        self.2[0].write(&*data).enq()?;
        Ok(self.2[0].read(data).enq()?)
    }
}

pub struct Opencl3(
    opencl3::command_queue::CommandQueue,
    opencl3::kernel::Kernel,
    Vec<opencl3::memory::Buffer<u8>>,
    u32,
);

// SAFETY, for each call: the arguments match the kernel's, and transfers block.
impl Host for Opencl3 {
    fn open(path: &str, task: Task<'_>) -> Result<Self> {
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
        let (kernel, mut buffers) = (kernel::Kernel::create(&program, &task.kernel())?, Vec::new());
        for index in 0..task.pairs {
            let flags = memory::CL_MEM_READ_WRITE;
            let buffer =
                unsafe { memory::Buffer::create(&context, flags, task.bytes, ptr::null_mut()) }?;
            unsafe { kernel.set_arg(index, &memory::ClMem::get(&buffer)) }?;
            unsafe { kernel.set_arg(task.pairs + index, &index) }?;
            buffers.push(buffer);
        }
        std::mem::forget((context, program));
        Ok(Self(queue, kernel, buffers, 2 * task.pairs - 1))
    }

    fn launch(&mut self, n: i32) -> Result<()> {
        unsafe { self.1.set_arg(self.3, &n) }?;
        Ok(unsafe { self.0.enqueue_nd_range_kernel(self.1.get(), 1, ptr::null(), &1, &1, &[]) }
            .map(drop)?)
    }

    fn finish(&mut self) -> Result<()> {
        Ok(self.0.finish()?)
    }

    fn there_and_back(&mut self, data: &mut [u8]) -> Result<()> {
        unsafe { self.0.enqueue_write_buffer(&mut self.2[0], 1, 0, data, &[]) }?;
        Ok(unsafe { self.0.enqueue_read_buffer(&self.2[0], 1, 0, data, &[]) }.map(drop)?)
    }
}
