//! `clCompileProgram` and `clLinkProgram`.
//!
//! pocl compiles each part, for its messages. What is linked is then built from the parts' sources
//! as one program, so that it gets the fallback's barriers and checks. Sources can clash when they
//! are joined, so several parts with no barrier are left to pocl.

use std::ffi::{CString, c_char};
use std::ptr::null_mut;

use cl_sys::*;
use fpgart_bitstream::source::{BuildOptions, Source, TranslationUnit};
use fpgart_opencl::api::{Callback, Handle};
use fpgart_opencl::layer::{Table, list, store, text};

use super::pocl;
use super::programs::{PROGRAMS, build, from_source};

/// A source with its headers, and the flags that it was compiled with.
pub(super) struct Part(TranslationUnit, Vec<String>);

pub(super) fn answer(table: Table) -> Table {
    table.clCompileProgram(compile).clLinkProgram(link)
}

unsafe fn part_of(
    source: &[u8],
    line: &str,
    headers: &[Handle],
    names: &[*const c_char],
) -> Option<Part> {
    let mut options = BuildOptions::default();
    options.parse(&super::compile::with_characters_escaped(line)).ok()?;
    let header = |(&header, &name): (&Handle, &*const c_char)| {
        Some((
            unsafe { text(name) }.into(),
            fpgart_base::text::decode(&PROGRAMS.get(header)?.source),
        ))
    };
    let source = match headers.iter().zip(names).map(header).collect::<Option<_>>()? {
        given if !headers.is_empty() => {
            Source::packed("<source>".into(), source, given, BuildOptions::default())
        }
        _ => Source::on_disk("<source>".into(), source),
    };
    Some(Part(source.flatten(&options).ok()?, options.flags))
}

unsafe extern "system" fn compile(
    handle: Handle,
    count: u32,
    devices: *const Handle,
    options: *const c_char,
    header_count: u32,
    headers: Handle,
    names: Handle,
    notify: Option<Callback>,
    data: Handle,
) -> i32 {
    unsafe {
        if let Some(program) = PROGRAMS.get(handle) {
            let (headers, names) =
                (list(headers.cast(), header_count), list(names.cast(), header_count));
            *program.part.lock() =
                part_of(&program.source, &text(options), headers, names).map(Into::into);
        }
        pocl().clCompileProgram(
            handle,
            count,
            devices,
            options,
            header_count,
            headers,
            names,
            notify,
            data,
        )
    }
}

unsafe extern "system" fn link(
    context: Handle,
    count: u32,
    devices: *const Handle,
    options: *const c_char,
    input_count: u32,
    inputs: Handle,
    notify: Option<Callback>,
    data: Handle,
    status: *mut i32,
) -> Handle {
    unsafe {
        let parts = list(inputs.cast::<Handle>(), input_count)
            .iter()
            .map(|&it| PROGRAMS.get(it)?.part.lock().clone());
        let parts = parts.collect::<Option<Vec<_>>>().unwrap_or_default();
        let has_barrier = parts.iter().any(|part| {
            ["barrier", "wait_group_events"].iter().any(|it| part.0.contents.contains(it))
        });
        if (parts.len() != 1 && !has_barrier) || text(options).contains("-create-library") {
            return pocl().clLinkProgram(
                context,
                count,
                devices,
                options,
                input_count,
                inputs,
                notify,
                data,
                status,
            );
        }
        let source = String::from_iter(parts.iter().map(|part| &*part.0.text));
        let flags =
            Vec::from_iter(parts.iter().flat_map(|part| part.1.clone()).chain([text(options)]))
                .join(" ");
        let handle = from_source(context, 1, &source.as_ptr(), &source.len(), status);
        if !handle.is_null() {
            let flags = CString::new(flags).unwrap_or_default();
            let built = build(handle, count, devices, flags.as_ptr(), None, null_mut());
            store(status, if built == CL_SUCCESS { built } else { CL_LINK_PROGRAM_FAILURE });
            notify.inspect(|notify| notify(handle, data));
        }
        handle
    }
}
