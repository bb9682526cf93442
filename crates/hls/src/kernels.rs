//! Which functions are kernels, and what their parameters are.

use std::collections::BTreeSet;

use fpgart_bitstream::{ArgInfo, ArgKind, ElementType, KernelInfo, NumberKind};
use object::{Object, ObjectSection};
use serde::{Deserialize, Serialize};

use crate::effects::Effects;
use crate::program::{Function, Variable};
use crate::tokens::Pragma;

/// The words of a `Parameter` in `kernel.h`.
const PARAMETER_WORDS: usize = 5;
const NEWER_TYPES: &str =
    "AMD's newer headers, in Vitis or in its hls-utilities, have the board's layout";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Kernel {
    /// Its `autorun` says whether it has `ap_ctrl_none`.
    pub info: KernelInfo,
    /// For each parameter, whether the kernel writes it as a stream, if its code shows that.
    pub(crate) pushes: Vec<Option<bool>>,
    /// For each parameter, whether it is declared as an array.
    is_array: Vec<bool>,
    /// For each parameter, whether Vitis keeps what it refers to in a register, and not in memory.
    is_register: Vec<bool>,
    /// For each parameter, the name of the AXI port that its pragma puts it in, if it is a pointer.
    bundles: Vec<String>,
    /// The members of the structs that parameters have or point to, each after its parameter's index.
    members: Vec<(usize, String)>,
}

pub(crate) fn is_free_running(function: &Function<'_>) -> bool {
    let mut interfaces =
        function.body.iter().flat_map(|&body| function.tokens.pragmas_in(body, "interface"));
    interfaces.any(|it| {
        it.options.iter().any(|(key, value)| {
            [key, value].iter().any(|word| word.eq_ignore_ascii_case("ap_ctrl_none"))
        })
    })
}

/// With no names, the kernels are the functions that no other calls. If some of those are
/// `extern "C"` or have an INTERFACE pragma, they are just those.
pub(crate) fn choose<'a>(
    effects: &Effects<'a>,
    names: &[String],
) -> Result<Vec<&'a Function<'a>>, String> {
    let functions = &effects.program.functions;
    let may_be = |it: &&Function<'a>| {
        it.body.is_some()
            && !it.is_method()
            && !it.tokens.has(&it.head, &["template", "operator"])
            && it.name != "operator"
    };
    let candidates = || functions.iter().filter(may_be);
    let mut uncalled = Vec::from_iter(
        candidates()
            .filter(|it| returns_nothing(it) && !it.tokens.has(&it.head, &["static", "inline"])),
    );
    for caller in functions.iter().filter(|it| it.name != "main") {
        let own = caller.names(caller.code.clone()).filter(|&at| caller.variable_at(at).is_none());
        let named = BTreeSet::from_iter(
            own.map(|at| caller.tokens.word(at)).filter(|name| *name != caller.name),
        );
        uncalled.retain(|it| !named.contains(it.name));
    }
    let is_marked = |it: &&Function<'a>| {
        it.scope.is_c || it.body.is_some_and(|body| it.tokens.says(body, "interface"))
    };
    if uncalled.iter().any(is_marked) {
        uncalled.retain(is_marked);
    }
    let named = |name: &String| match candidates()
        .filter(|it| it.name == name)
        .min_by_key(|it| !is_marked(it))
    {
        Some(function) if name == "main" || returns_nothing(function) => Ok(function),
        Some(function) => Err(function
            .tokens
            .error(function.head.end, &format!("kernel {name} must return void"))),
        None => {
            let known =
                fpgart_base::text::list(&Vec::from_iter(uncalled.iter().map(|it| it.name.into())));
            Err(format!(
                "error: the source does not define {name}; the kernels that it has are: {known}\n"
            ))
        }
    };
    match names {
        [] if uncalled.is_empty() => {
            Err("error: the source has no kernel, which is a void function that no other calls\n"
                .into())
        }
        [] => Ok(uncalled),
        _ => names.iter().map(named).collect(),
    }
}

fn returns_nothing(function: &Function<'_>) -> bool {
    function.tokens.has(&function.head, &["void"]) && !function.tokens.has(&function.head, &["*"])
}

/// Without their default values. `None` if one is not understood.
fn parameter_list(function: &Function<'_>) -> Option<String> {
    let spell =
        |it: &Variable<'_>| function.tokens.spell(it.statement.start..it.declarator.span.end);
    let all = function.parameters.iter().map(|it| it.as_ref().map(spell));
    Some(all.collect::<Option<Vec<_>>>()?.join(", "))
}

/// The code through which the engine enters a function, and which states its signature.
pub(crate) fn entry(function: &Function<'_>, kernel: &Kernel) -> String {
    const EXPORTED: &str = "extern \"C\" __attribute__((visibility(\"default\")))";
    // The engine passes no masks with its arguments, as `shadow.h` would expect.
    const UNTRACKED: &str = "__attribute__((no_sanitize(\"kernel-memory\")))";
    let (name, path) = (function.name, &function.scope.path);
    let mut address = format!("&::{path}{name}");
    let mut code = function.tokens.marker(function.tokens.place(function.head.end));
    // The name may have overloads, such as a prototype in a header that the host shares.
    if let Some(types) = parameter_list(function).filter(|_| name != "main") {
        let alias = format!("using fpgart_type_of_{name} = void({types}); ");
        code += &path
            .rsplit("::")
            .skip(1)
            .fold(alias, |inner, space| format!("namespace {space} {{ {inner}}} "));
        address = format!("static_cast<::{path}fpgart_type_of_{name}*>({address})");
    }
    code += &format!(
        "{EXPORTED} {UNTRACKED} void fpgart_enter_{name}(fpgart_item* item, const fpgart_word* rings, unsigned mode)"
    );
    if name == "main" {
        return code + " { ::fpgart::enter_bench(item, &::main, mode); }\n";
    }
    code += &format!(" {{ ::fpgart::enter_kernel(item, {address}, rings, mode); }} ");
    // A member is known only by its name, so the test must also compile for a class that lacks it.
    let mut tests = String::new();
    for (index, member) in &kernel.members {
        let test = format!("fpgart_test_{name}_{index}_{member}");
        code += &format!(
            "template <class T, class M = decltype(T::{member})> constexpr bool {test}(int) {{ return ::fpgart::is_unlike_board<M>(); }} \
            template <class T> constexpr bool {test}(...) {{ return false; }} "
        );
        tests += &format!("{test}<decltype(::fpgart::target<{index}>({address}))>(0), ");
    }
    code + &format!(
        "{EXPORTED} __attribute__((section(\".fpgart.{name}\"))) constexpr auto fpgart_signature_{name} = ::fpgart::signature({address}); \
        {EXPORTED} __attribute__((section(\".fpgart.{name}.members\"))) constexpr bool fpgart_members_{name}[] = {{ {tests}false }};\n"
    )
}

impl Kernel {
    /// What the tokens say. The kinds and the sizes come later, from the compiler.
    pub(crate) fn declared<'a>(effects: &Effects<'a>, function: &Function<'a>) -> Self {
        let arg = |(index, parameter): (u32, &Option<Variable<'a>>)| {
            let mut arg = ArgInfo::new(index, ArgKind::Value);
            arg.name = Some(
                parameter
                    .as_ref()
                    .map(|it| it.name)
                    .filter(|it| !it.is_empty())
                    .map_or(format!("arg{index}"), Into::into),
            );
            arg.type_name = parameter.as_ref().map(type_of);
            arg
        };
        let pushes = |parameter: &Option<Variable<'a>>| {
            let effect = effects.on(function, parameter.as_ref()?);
            (effect.pushes != effect.pops).then_some(effect.pushes)
        };
        let mut info = KernelInfo::default();
        (info.name, info.autorun) = (function.name.into(), is_free_running(function));
        info.args = (0..).zip(&function.parameters).map(arg).collect();
        let memory_pragma = |arg: &ArgInfo| {
            let interfaces = function
                .body
                .iter()
                .flat_map(|&body| function.tokens.pragmas_in(body, "interface"));
            let is_memory = |it: &&Pragma| {
                it.options.contains_key("m_axi")
                    || it.options.get("mode").is_some_and(|mode| mode == "m_axi")
            };
            interfaces.filter(is_memory).find(|it| it.options.get("port") == arg.name.as_ref())
        };
        let bundle = |arg: &ArgInfo| {
            let own = memory_pragma(arg).and_then(|it| it.options.get("bundle"));
            format!("m_axi_{}", own.map_or("gmem", |name| name))
        };
        let is_register = function.parameters.iter().zip(&info.args).map(|(parameter, arg)| {
            parameter.as_ref().is_some_and(|it| it.declarator.is_reference && it.rank() == 0)
                && memory_pragma(arg).is_none()
        });
        let is_register = is_register.collect();
        let members = function.parameters.iter().enumerate().flat_map(|(index, parameter)| {
            let own = effects.program.members(parameter.as_ref().map_or("", Variable::type_name));
            own.into_iter().map(move |name| (index, name.into()))
        });
        let bundles = info.args.iter().map(bundle).collect();
        let is_array = function
            .parameters
            .iter()
            .map(|it| it.as_ref().is_some_and(|it| it.declarator.bounds > 0));
        Self {
            info,
            pushes: function.parameters.iter().map(pushes).collect(),
            is_array: is_array.collect(),
            is_register,
            bundles,
            members: members.collect(),
        }
    }

    /// Reads what the compiler has worked out, and returns the warnings.
    pub(crate) fn measure(&mut self, library: &[u8]) -> Result<String, String> {
        let name = self.info.name.clone();
        let file = object::File::parse(library).ok();
        let section = |suffix: &str| {
            let found = file
                .as_ref()
                .and_then(|file| file.section_by_name(&format!(".fpgart.{name}{suffix}")));
            found.and_then(|section| section.data().ok()).unwrap_or_default()
        };
        let words = Vec::from_iter(
            section("").as_chunks().0.iter().map(|it| u64::from_ne_bytes(*it) as usize),
        );
        let rows = words
            .as_chunks::<PARAMETER_WORDS>()
            .0
            .get(1..)
            .filter(|rows| rows.len() == self.info.args.len());
        let rows = rows.ok_or_else(|| {
            format!("error: the parameters of kernel {name} are not understood\n")
        })?;
        let mut warnings = String::new();
        for (arg, &[kind, size, number, width, is_const]) in self.info.args.iter_mut().zip(rows) {
            arg.kind = [ArgKind::Value, ArgKind::Global, ArgKind::Stream][kind.min(2)];
            (arg.size, arg.read_only) =
                (Some(size).filter(|&size| size > 0), is_const != 0 && arg.is_buffer());
            let number = [
                None,
                Some(NumberKind::Signed),
                Some(NumberKind::Unsigned),
                Some(NumberKind::Float),
            ][number.min(3)];
            // Hosts fill a buffer of `ap_uint<32>` with any type, so that is left open.
            let has_type = size <= 8 && (width == 0 || !arg.is_buffer());
            arg.element =
                number.filter(|_| has_type).map(|kind| ElementType::scalar(kind, size as u8));
            let on_board = width.div_ceil(8).next_power_of_two();
            if arg.kind == ArgKind::Stream && self.is_array[arg.index as usize] {
                return Err(format!(
                    "error: `{arg}` of kernel {name} is an array of streams, which no connectivity file can name\n"
                ));
            } else if width > 0 && size != on_board && arg.kind != ArgKind::Stream {
                warnings += &format!(
                    "warning: the elements of `{arg}` in kernel {name} take {size} bytes here and {on_board} on the board. {NEWER_TYPES}\n"
                );
            }
        }
        for ((index, member), _) in
            self.members.iter().zip(section(".members")).filter(|it| *it.1 != 0)
        {
            let arg = &self.info.args[*index];
            warnings += &format!(
                "warning: member {member} of `{arg}` in kernel {name} has another size or alignment than on the board. {NEWER_TYPES}\n"
            );
        }
        Ok(warnings)
    }

    /// Its signature as an xclbin has it, where a reference to a scalar is a value.
    pub(crate) fn on_board(&self) -> KernelInfo {
        let mut info = self.info.clone();
        let references = info.args.iter_mut().zip(&self.is_register).filter(|it| *it.1);
        references.filter(|it| it.0.is_buffer()).for_each(|(arg, _)| arg.kind = ArgKind::Value);
        info
    }

    /// The pointers that share an AXI port, such as `m_axi_gmem0`.
    pub fn in_bundle(&self, port: &str) -> Vec<u32> {
        let own = self.info.args.iter().zip(&self.bundles);
        own.filter(|(arg, bundle)| arg.is_buffer() && bundle.eq_ignore_ascii_case(port))
            .map(|(arg, _)| arg.index)
            .collect()
    }

    /// Whether the engine runs it from the start. One that takes something has to be given that.
    pub(crate) fn is_autorun(&self) -> bool {
        self.info.autorun && self.info.args.iter().all(|arg| arg.kind == ArgKind::Stream)
    }
}

/// Such as `ap_uint<512>*`. Whether it is `const` is kept apart.
fn type_of(parameter: &Variable<'_>) -> String {
    let tokens = parameter.tokens;
    let is_kept = |&at: &usize| {
        !matches!(tokens.word(at), "const" | "volatile")
            || tokens.parent(at) != tokens.parent(parameter.statement.start)
    };
    let base = tokens.spell(parameter.declaration.specifiers.clone().filter(is_kept));
    base + if parameter.rank() > 0 {
        "*"
    } else if parameter.declarator.is_reference {
        "&"
    } else {
        ""
    }
}
