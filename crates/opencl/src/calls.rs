//! OpenCL's calls, each with its slot in the dispatch table of `cl_icd.h`.
//!
//! Sharing with graphics APIs is left out. A pointer that fpgart only passes on is a `Handle`.

/// Gives `$apply` the calls that are not commands.
#[doc(hidden)]
#[macro_export]
macro_rules! plain_calls {
    ($apply:ident) => { $apply! {
    0 clGetPlatformIDs(room: u32, platforms: *mut Handle, count: *mut u32) -> i32;
    1 clGetPlatformInfo(platform: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> i32;
    2 clGetDeviceIDs(platform: Handle, kind: u64, room: u32, devices: *mut Handle, count: *mut u32) -> i32;
    3 clGetDeviceInfo(device: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> i32;
    4 clCreateContext(properties: *const isize, count: u32, devices: *const Handle, notify: Option<Notify>, data: Handle, status: *mut i32) -> Handle;
    5 clCreateContextFromType(properties: *const isize, kind: u64, notify: Option<Notify>, data: Handle, status: *mut i32) -> Handle;
    6 clRetainContext(context: Handle) -> i32;
    7 clReleaseContext(context: Handle) -> i32;
    8 clGetContextInfo(context: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> i32;
    9 clCreateCommandQueue(context: Handle, device: Handle, properties: u64, status: *mut i32) -> Handle;
    10 clRetainCommandQueue(queue: Handle) -> i32;
    11 clReleaseCommandQueue(queue: Handle) -> i32;
    12 clGetCommandQueueInfo(queue: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> i32;
    13 clSetCommandQueueProperty(queue: Handle, properties: u64, enable: u32, old: Handle) -> i32;
    14 clCreateBuffer(context: Handle, flags: u64, size: usize, host: Handle, status: *mut i32) -> Handle;
    15 clCreateImage2D(context: Handle, flags: u64, format: Handle, width: usize, height: usize, pitch: usize, host: Handle, status: *mut i32) -> Handle;
    16 clCreateImage3D(context: Handle, flags: u64, format: Handle, width: usize, height: usize, depth: usize, row: usize, slice: usize, host: Handle, status: *mut i32) -> Handle;
    17 clRetainMemObject(memory: Handle) -> i32;
    18 clReleaseMemObject(memory: Handle) -> i32;
    19 clGetSupportedImageFormats(context: Handle, flags: u64, kind: u32, room: u32, formats: Handle, count: *mut u32) -> i32;
    20 clGetMemObjectInfo(memory: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> i32;
    21 clGetImageInfo(image: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> i32;
    22 clCreateSampler(context: Handle, normalized: u32, addressing: u32, filter: u32, status: *mut i32) -> Handle;
    23 clRetainSampler(sampler: Handle) -> i32;
    24 clReleaseSampler(sampler: Handle) -> i32;
    25 clGetSamplerInfo(sampler: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> i32;
    26 clCreateProgramWithSource(context: Handle, count: u32, texts: *const *const u8, sizes: *const usize, status: *mut i32) -> Handle;
    27 clCreateProgramWithBinary(context: Handle, count: u32, devices: *const Handle, sizes: *const usize, binaries: *const *const u8, statuses: *mut i32, status: *mut i32) -> Handle;
    28 clRetainProgram(program: Handle) -> i32;
    29 clReleaseProgram(program: Handle) -> i32;
    30 clBuildProgram(program: Handle, count: u32, devices: *const Handle, options: *const c_char, notify: Option<Callback>, data: Handle) -> i32;
    31 clUnloadCompiler() -> i32;
    32 clGetProgramInfo(program: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> i32;
    33 clGetProgramBuildInfo(program: Handle, device: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> i32;
    34 clCreateKernel(program: Handle, name: *const c_char, status: *mut i32) -> Handle;
    35 clCreateKernelsInProgram(program: Handle, room: u32, kernels: *mut Handle, count: *mut u32) -> i32;
    36 clRetainKernel(kernel: Handle) -> i32;
    37 clReleaseKernel(kernel: Handle) -> i32;
    38 clSetKernelArg(kernel: Handle, index: u32, size: usize, value: *const c_void) -> i32;
    39 clGetKernelInfo(kernel: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> i32;
    40 clGetKernelWorkGroupInfo(kernel: Handle, device: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> i32;
    41 clWaitForEvents(count: u32, events: *const Handle) -> i32;
    42 clGetEventInfo(event: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> i32;
    43 clRetainEvent(event: Handle) -> i32;
    44 clReleaseEvent(event: Handle) -> i32;
    45 clGetEventProfilingInfo(event: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> i32;
    46 clFlush(queue: Handle) -> i32;
    47 clFinish(queue: Handle) -> i32;
    62 clEnqueueMarker(queue: Handle, event: *mut Handle) -> i32;
    63 clEnqueueWaitForEvents(queue: Handle, count: u32, events: *const Handle) -> i32;
    64 clEnqueueBarrier(queue: Handle) -> i32;
    65 clGetExtensionFunctionAddress(name: *const c_char) -> Handle;
    81 clSetEventCallback(event: Handle, state: i32, notify: Option<EventCallback>, data: Handle) -> i32;
    82 clCreateSubBuffer(memory: Handle, flags: u64, kind: u32, region: Handle, status: *mut i32) -> Handle;
    83 clSetMemObjectDestructorCallback(memory: Handle, notify: Option<Callback>, data: Handle) -> i32;
    84 clCreateUserEvent(context: Handle, status: *mut i32) -> Handle;
    85 clSetUserEventStatus(event: Handle, state: i32) -> i32;
    93 clCreateSubDevices(device: Handle, properties: Handle, room: u32, devices: *mut Handle, count: *mut u32) -> i32;
    94 clRetainDevice(device: Handle) -> i32;
    95 clReleaseDevice(device: Handle) -> i32;
    96 clCreateImage(context: Handle, flags: u64, format: Handle, shape: Handle, host: Handle, status: *mut i32) -> Handle;
    97 clCreateProgramWithBuiltInKernels(context: Handle, count: u32, devices: *const Handle, names: *const c_char, status: *mut i32) -> Handle;
    98 clCompileProgram(program: Handle, count: u32, devices: *const Handle, options: *const c_char, header_count: u32, headers: Handle, names: Handle, notify: Option<Callback>, data: Handle) -> i32;
    99 clLinkProgram(context: Handle, count: u32, devices: *const Handle, options: *const c_char, input_count: u32, inputs: Handle, notify: Option<Callback>, data: Handle, status: *mut i32) -> Handle;
    100 clUnloadPlatformCompiler(platform: Handle) -> i32;
    101 clGetKernelArgInfo(kernel: Handle, index: u32, what: u32, size: usize, value: Handle, size_out: *mut usize) -> i32;
    107 clGetExtensionFunctionAddressForPlatform(platform: Handle, name: *const c_char) -> Handle;
    123 clCreateCommandQueueWithProperties(context: Handle, device: Handle, properties: *const u64, status: *mut i32) -> Handle;
    124 clCreatePipe(context: Handle, flags: u64, packet_size: u32, packets: u32, properties: Handle, status: *mut i32) -> Handle;
    125 clGetPipeInfo(pipe: Handle, what: u32, size: usize, value: Handle, size_out: *mut usize) -> i32;
    126 clSVMAlloc(context: Handle, flags: u64, size: usize, alignment: u32) -> Handle;
    127 clSVMFree(context: Handle, memory: Handle) -> ();
    133 clCreateSamplerWithProperties(context: Handle, properties: Handle, status: *mut i32) -> Handle;
    134 clSetKernelArgSVMPointer(kernel: Handle, index: u32, memory: Handle) -> i32;
    135 clSetKernelExecInfo(kernel: Handle, what: u32, size: usize, value: Handle) -> i32;
    137 clCloneKernel(kernel: Handle, status: *mut i32) -> Handle;
    138 clCreateProgramWithIL(context: Handle, code: *const u8, size: usize, status: *mut i32) -> Handle;
    140 clGetDeviceAndHostTimer(device: Handle, device_time: *mut u64, host_time: *mut u64) -> i32;
    141 clGetHostTimer(device: Handle, time: *mut u64) -> i32;
    142 clGetKernelSubGroupInfo(kernel: Handle, device: Handle, what: u32, input_size: usize, input: Handle, size: usize, value: Handle, size_out: *mut usize) -> i32;
    143 clSetDefaultDeviceCommandQueue(context: Handle, device: Handle, queue: Handle) -> i32;
    144 clSetProgramReleaseCallback(program: Handle, notify: Option<Callback>, data: Handle) -> i32;
    145 clSetProgramSpecializationConstant(program: Handle, id: u32, size: usize, value: Handle) -> i32;
    146 clCreateBufferWithProperties(context: Handle, properties: Handle, flags: u64, size: usize, host: Handle, status: *mut i32) -> Handle;
    147 clCreateImageWithProperties(context: Handle, properties: Handle, flags: u64, format: Handle, shape: Handle, host: Handle, status: *mut i32) -> Handle;
    148 clSetContextDestructorCallback(context: Handle, notify: Option<Callback>, data: Handle) -> i32;
    } };
}

/// Gives `$apply` the commands that return a status. Each takes a queue before the arguments
/// shown, and a wait list and an event after them. The braces fill in its
/// `Command`.
#[doc(hidden)]
#[macro_export]
macro_rules! command_calls {
    ($apply:ident) => { $apply! {
    48 clEnqueueReadBuffer(memory: Handle, blocking: u32, offset: usize, size: usize, host: *mut u8) { blocking: blocking != 0, bytes: Some(size), buffers: &[(memory, offset)] };
    49 clEnqueueWriteBuffer(memory: Handle, blocking: u32, offset: usize, size: usize, host: *const u8) { blocking: blocking != 0, bytes: Some(size), buffers: &[(memory, offset)] };
    50 clEnqueueCopyBuffer(from: Handle, to: Handle, from_offset: usize, to_offset: usize, size: usize) { bytes: Some(size), buffers: &[(from, from_offset), (to, to_offset)] };
    51 clEnqueueReadImage(image: Handle, blocking: u32, origin: Handle, region: Handle, row: usize, slice: usize, host: Handle) { blocking: blocking != 0 };
    52 clEnqueueWriteImage(image: Handle, blocking: u32, origin: Handle, region: Handle, row: usize, slice: usize, host: Handle) { blocking: blocking != 0 };
    53 clEnqueueCopyImage(from: Handle, to: Handle, from_origin: Handle, to_origin: Handle, region: Handle) {};
    54 clEnqueueCopyImageToBuffer(from: Handle, to: Handle, origin: Handle, region: Handle, offset: usize) { buffers: &[(to, offset)] };
    55 clEnqueueCopyBufferToImage(from: Handle, to: Handle, offset: usize, origin: Handle, region: Handle) { buffers: &[(from, offset)] };
    58 clEnqueueUnmapMemObject(memory: Handle, host: Handle) {};
    59 clEnqueueNDRangeKernel(kernel: Handle, dimensions: u32, offset: *const usize, global: *const usize, local: *const usize) { kernel: Some(kernel) };
    60 clEnqueueTask(kernel: Handle) { kernel: Some(kernel) };
    61 clEnqueueNativeKernel(function: Option<NativeKernel>, data: Handle, size: usize, memory_count: u32, memories: *const Handle, places: *const Handle) {};
    86 clEnqueueReadBufferRect(memory: Handle, blocking: u32, origin: Handle, host_origin: Handle, region: Handle, row: usize, slice: usize, host_row: usize, host_slice: usize, host: Handle) { blocking: blocking != 0, buffers: &[(memory, 0)] };
    87 clEnqueueWriteBufferRect(memory: Handle, blocking: u32, origin: Handle, host_origin: Handle, region: Handle, row: usize, slice: usize, host_row: usize, host_slice: usize, host: Handle) { blocking: blocking != 0, buffers: &[(memory, 0)] };
    88 clEnqueueCopyBufferRect(from: Handle, to: Handle, from_origin: Handle, to_origin: Handle, region: Handle, from_row: usize, from_slice: usize, to_row: usize, to_slice: usize) { buffers: &[(from, 0), (to, 0)] };
    102 clEnqueueFillBuffer(memory: Handle, pattern: Handle, pattern_size: usize, offset: usize, size: usize) { bytes: Some(size), buffers: &[(memory, offset)] };
    103 clEnqueueFillImage(image: Handle, colour: Handle, origin: Handle, region: Handle) {};
    104 clEnqueueMigrateMemObjects(memory_count: u32, memories: *const Handle, flags: u64) { memories: list(memories, memory_count) };
    105 clEnqueueMarkerWithWaitList() { fence: Some(Fence::Marker) };
    106 clEnqueueBarrierWithWaitList() { fence: Some(Fence::Barrier) };
    128 clEnqueueSVMFree(pointer_count: u32, pointers: Handle, notify: Handle, data: Handle) {};
    129 clEnqueueSVMMemcpy(blocking: u32, to: *mut u8, from: *const u8, size: usize) { blocking: blocking != 0, bytes: Some(size) };
    130 clEnqueueSVMMemFill(memory: Handle, pattern: Handle, pattern_size: usize, size: usize) { bytes: Some(size) };
    131 clEnqueueSVMMap(blocking: u32, flags: u64, memory: Handle, size: usize) { blocking: blocking != 0, bytes: Some(size) };
    132 clEnqueueSVMUnmap(memory: Handle) {};
    139 clEnqueueSVMMigrateMem(pointer_count: u32, pointers: Handle, sizes: Handle, flags: u64) {};
    } };
}

/// The same for the commands that return an address, and store their status last.
#[doc(hidden)]
#[macro_export]
macro_rules! mapping_calls {
    ($apply:ident) => { $apply! {
    56 clEnqueueMapBuffer(memory: Handle, blocking: u32, flags: u64, offset: usize, size: usize) { blocking: blocking != 0, bytes: Some(size), buffers: &[(memory, offset)] };
    57 clEnqueueMapImage(image: Handle, blocking: u32, flags: u64, origin: Handle, region: Handle, row: *mut usize, slice: *mut usize) { blocking: blocking != 0 };
    } };
}

/// Gives `$apply` every call with its whole signature, in three batches.
#[doc(hidden)]
#[macro_export]
macro_rules! all_calls {
    ($apply:ident) => { $crate::all_calls!($apply, $); };
    ($apply:ident, $d:tt) => {
        macro_rules! commands_in_full {
            ($d($d slot:literal $d name:ident($d($d arg:ident: $d type:ty),*) $d facts:tt;)*) => { $apply! {
                $d($d slot $d name(queue: Handle, $d($d arg: $d type,)* count: u32, waits: *const Handle, event: *mut Handle) -> i32;)*
            } };
        }
        macro_rules! mappings_in_full {
            ($d($d slot:literal $d name:ident($d($d arg:ident: $d type:ty),*) $d facts:tt;)*) => { $apply! {
                $d($d slot $d name(queue: Handle, $d($d arg: $d type,)* count: u32, waits: *const Handle, event: *mut Handle, status: *mut i32) -> Handle;)*
            } };
        }
        $crate::plain_calls!($apply);
        $crate::command_calls!(commands_in_full);
        $crate::mapping_calls!(mappings_in_full);
    };
}
