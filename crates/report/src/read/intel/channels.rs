//! Which channel an access uses, and which kernels the source shows at a channel's ends.
//!
//! The counter map names neither. This reads only the plain case, a call in a kernel's own body
//! that names its channel, and the verdict does without where that is not so.

use std::collections::BTreeMap;

const READS: [&str; 2] = ["read_channel", "read_pipe"];
const WRITES: [&str; 2] = ["write_channel", "write_pipe"];

fn is_in_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The names in a line, up to any comment, each with its column.
fn names(line: &str) -> impl Iterator<Item = (usize, &str)> {
    let code = line.split("//").next().unwrap_or(line);
    let names = code.split(|letter| !is_in_name(letter)).filter(|name| !name.is_empty());
    names.map(move |name| (name.as_ptr().addr() - code.as_ptr().addr() + 1, name))
}

/// For each call in a line: its column, whether it writes, and its channel.
fn calls(line: &str) -> impl Iterator<Item = (usize, bool, &str)> {
    names(line).zip(names(line).skip(1)).filter_map(|((column, function), (_, channel))| {
        let is_any = |starts: [&str; 2]| starts.iter().any(|start| function.starts_with(start));
        (is_any(READS) || is_any(WRITES)).then(|| (column, is_any(WRITES), channel))
    })
}

/// The channel of the call nearest to a column. The compiler gives that of the call or of its argument.
pub(super) fn in_line(line: &str, column: Option<u32>, writes: bool) -> Option<&str> {
    let alike = calls(line).filter(|call| call.1 == writes);
    let nearest = alike.min_by_key(|call| call.0.abs_diff(column.unwrap_or(0) as usize));
    nearest.map(|call| call.2)
}

/// The compiler names the hardware of a call `i_iord_bl_<channel>_unnamed_<kernel>…`, since 18.0.
pub(super) fn in_instance(name: &str) -> Option<&str> {
    let (_, rest) = name.split_once("_bl_").or_else(|| name.split_once("_nb_"))?;
    Some(rest.split_once("_unnamed_")?.0)
}

/// Adds, by channel and by whether that end writes, the kernel in which the call stands.
pub(super) fn add_ends(source: &str, ends: &mut BTreeMap<(String, bool), String>) {
    let (mut kernel, mut is_declaring, mut depth) = (None, false, 0_usize);
    for line in source.lines() {
        let code = line.split("//").next().unwrap_or(line);
        let mut previous = "";
        for (_, name) in names(code).filter(|_| depth == 0) {
            if is_declaring && previous == "void" {
                (kernel, is_declaring) = (Some(name), false);
            }
            is_declaring |= ["kernel", "__kernel"].contains(&name);
            previous = name;
        }
        for (_, writes, channel) in calls(code) {
            ends.extend(kernel.map(|kernel| ((channel.into(), writes), kernel.into())));
        }
        depth = (depth + code.matches('{').count()).saturating_sub(code.matches('}').count());
        kernel.take_if(|_| depth == 0 && code.contains('}'));
    }
}
