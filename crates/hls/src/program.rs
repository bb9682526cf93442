//! The functions and the variables of a design's files.

use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use crate::syntax::{ATTRIBUTES, CLASS_KEYS, Declaration, Declarator, TYPE_OPERATORS};
use crate::tokens::{Span, Tokens};

#[derive(Clone)]
pub(crate) struct Variable<'a> {
    pub tokens: &'a Tokens,
    /// It is empty for a parameter that has none.
    pub name: &'a str,
    pub declaration: Rc<Declaration>,
    pub declarator: Declarator,
    /// The tokens of its whole declaration.
    pub statement: Span,
    /// Where its name stands for it.
    pub scope: Span,
    pub is_parameter: bool,
}

impl<'a> Variable<'a> {
    fn all(tokens: &'a Tokens, statement: Span, scope_end: usize, is_parameter: bool) -> Vec<Self> {
        let Some(declaration) = tokens.declaration(statement.clone(), is_parameter).map(Rc::new)
        else {
            return Vec::new();
        };
        let variable = |declarator: &Declarator| Self {
            tokens,
            name: declarator.name.map_or("", |at| tokens.word(at)),
            declaration: declaration.clone(),
            declarator: declarator.clone(),
            statement: statement.clone(),
            scope: declarator.span.start..scope_end,
            is_parameter,
        };
        declaration.declarators.iter().map(variable).collect()
    }

    /// Whether its specifiers have one of the words, outside template arguments.
    pub fn is(&self, words: &[&str]) -> bool {
        let mut own = self.tokens.outermost(self.declaration.specifiers.clone());
        own.any(|at| words.contains(&self.tokens.word(at)))
    }

    /// For a pointer, this is about what it points to.
    pub fn is_const(&self) -> bool {
        self.is(&["const", "constexpr"])
    }

    pub fn is_static(&self) -> bool {
        self.is(&["static", "thread_local", "extern"])
    }

    pub fn type_name(&self) -> &'a str {
        self.declaration.type_name.map_or("", |at| self.tokens.word(at))
    }

    /// Whether its type has the name of a stream, as the typedefs of one mostly do.
    pub fn looks_like_stream(&self) -> bool {
        self.type_name().to_lowercase().contains("stream")
    }

    /// How many subscripts lead to an element.
    pub fn rank(&self) -> usize {
        self.declarator.pointers + self.declarator.bounds
    }

    pub fn is_pointer(&self) -> bool {
        let Declarator { pointers, bounds, is_reference, .. } = self.declarator;
        !is_reference
            && if self.is_parameter { self.rank() > 0 } else { pointers > 0 && bounds == 0 }
    }

    pub fn is_pack(&self) -> bool {
        self.tokens.has(&self.declarator.span, &["..."])
    }
}

/// Where a function or a variable is declared.
#[derive(Clone, Default)]
pub(crate) struct Scope {
    /// Its namespaces, each with `::` after it.
    pub path: String,
    pub is_c: bool,
    pub is_class: bool,
    /// The names by which that class is known: its own, and that of a typedef around it.
    class_names: Vec<String>,
}

pub(crate) struct Function<'a> {
    pub tokens: &'a Tokens,
    pub name: &'a str,
    /// The tokens before its name.
    pub head: Span,
    pub scope: Scope,
    /// `None` for one that is not understood.
    pub parameters: Vec<Option<Variable<'a>>>,
    /// The bracket that opens it. A prototype has none.
    pub body: Option<usize>,
    /// The body, with a constructor's initialisers.
    pub code: Span,
    locals: OnceCell<Vec<Variable<'a>>>,
}

impl<'a> Function<'a> {
    pub fn is_method(&self) -> bool {
        self.scope.is_class || self.tokens.before(self.head.end) == "::"
    }

    pub fn locals(&self) -> &[Variable<'a>] {
        let tokens = self.tokens;
        let declared_at = |at: usize| {
            let Some(open) = tokens.parent(at) else { return Vec::new() };
            match (tokens.word(open), tokens.before(at)) {
                ("{", "{" | "}" | ";" | ":")
                    if tokens.word(at) != "{" && tokens.word(at + 1) != ":" =>
                {
                    // The inner statements of a compound one are found in their own turn.
                    let is_compound =
                        ["if", "for", "while", "do", "switch"].contains(&tokens.word(at));
                    let end = if is_compound { at } else { tokens.statement_end(at) };
                    Variable::all(tokens, at..end, tokens.partner(open), false)
                }
                ("(", "(") if matches!(tokens.before(open), "for" | "if" | "while") => {
                    let end = tokens.inside(open).find(|&it| tokens.word(it) == ";");
                    let span = at..end.unwrap_or(tokens.partner(open));
                    let mut all =
                        Variable::all(tokens, span, tokens.statement_end(open - 1), false);
                    // `if (a & b)` declares nothing.
                    all.retain(|it| end.is_some() || !it.declarator.initialiser.is_empty());
                    all
                }
                _ => Vec::new(),
            }
        };
        self.locals.get_or_init(|| self.code.clone().flat_map(declared_at).collect())
    }

    /// The parameter or the local variable that a name stands for at some token.
    pub fn variable(&self, name: &str, at: usize) -> Option<&Variable<'a>> {
        let mut all = self.parameters.iter().flatten().chain(self.locals());
        all.rfind(|it| it.name == name && it.scope.contains(&at))
    }

    /// The tokens of a span that may name a variable.
    pub fn names(&self, span: Span) -> impl Iterator<Item = usize> {
        let tokens = self.tokens;
        span.filter(move |&at| {
            let is_member =
                matches!(tokens.before(at), "." | "->") && tokens.before(at - 1) != "this";
            tokens.is_name(at) && !is_member && tokens.word(at + 1) != "::"
        })
    }

    /// The variable of its own that a token names.
    pub fn variable_at(&self, at: usize) -> Option<&Variable<'a>> {
        let is_qualified = matches!(self.tokens.before(at), "::" | "." | "->");
        self.variable(self.tokens.word(at), at).filter(|_| !is_qualified)
    }
}

/// A variable outside any function.
pub(crate) struct Global<'a> {
    pub variable: Variable<'a>,
    /// Whether each object of some class has its own.
    pub is_member: bool,
    class_names: Vec<String>,
    /// It is the same for all of one name, and is never 0.
    pub number: usize,
}

/// Everything is known by its bare name, so overloads and namesakes count as one.
#[derive(Default)]
pub(crate) struct Program<'a> {
    pub functions: Vec<Function<'a>>,
    by_name: HashMap<&'a str, Vec<usize>>,
    globals: HashMap<&'a str, Vec<Global<'a>>>,
}

impl<'a> Program<'a> {
    pub fn of(files: &'a [Tokens]) -> Self {
        let mut program = Self::default();
        files.iter().for_each(|tokens| program.read(tokens, 0..tokens.len(), &Scope::default()));
        program
    }

    /// The positions of the functions with a name. Prototypes count only where none has a body.
    pub fn called(&self, name: &str) -> Vec<usize> {
        let mut all = self.by_name.get(name).cloned().unwrap_or_default();
        if all.iter().any(|&it| self.functions[it].body.is_some()) {
            all.retain(|&it| self.functions[it].body.is_some());
        }
        all
    }

    /// The functions with a name, prototypes too.
    pub fn declared(&self, name: &str) -> impl Iterator<Item = &Function<'a>> {
        self.by_name.get(name).into_iter().flatten().map(|&it| &self.functions[it])
    }

    /// What a name that is not its own may stand for in a function.
    pub fn global(&self, name: &str, function: &Function<'_>) -> Option<&Global<'a>> {
        let visible =
            self.globals.get(name)?.iter().filter(|it| !it.is_member || function.is_method());
        visible.min_by_key(|global| global.variable.is_const())
    }

    /// A member of some class that has the name and is an array.
    pub fn member_array(&self, name: &str) -> Option<&Variable<'a>> {
        let members = self.globals.get(name)?.iter().filter(|it| !it.class_names.is_empty());
        let mut arrays = members.map(|it| &it.variable).filter(|it| it.declarator.bounds > 0);
        // A constant's elements may be needed at compile time.
        arrays.clone().next().filter(|_| arrays.all(|it| !it.is_const()))
    }

    /// The names of the members of the classes that have a name.
    pub fn members(&self, class: &str) -> BTreeSet<&'a str> {
        let all = self
            .globals
            .values()
            .flatten()
            .filter(|it| it.is_member && it.class_names.iter().any(|name| name == class));
        all.map(|it| it.variable.name).collect()
    }

    fn read(&mut self, tokens: &'a Tokens, span: Span, scope: &Scope) {
        let mut start = span.start;
        while start < span.end {
            start =
                self.read_one(tokens, tokens.after_labels(start)..span.end, scope).max(start + 1);
        }
    }

    /// Reads the declaration that starts a span, and returns its end.
    fn read_one(&mut self, tokens: &'a Tokens, span: Span, scope: &Scope) -> usize {
        let start = span.start;
        let is_c = tokens.word(start + 1) == "\"C\""
            || (scope.is_c && tokens.word(start + 1) != "\"C++\"");
        // The function's name and its bracket, once there is one.
        let (mut signature, mut last, mut has_value) = (None::<(usize, usize)>, start, false);
        let (mut class, mut initialisers) = (false, None);
        for at in tokens.outermost(span.clone()) {
            let name = std::mem::replace(&mut last, at);
            let previous = tokens.word(name);
            match tokens.word(at) {
                word if CLASS_KEYS.contains(&word) => class = true,
                "operator" if signature.is_none() => {
                    let open = (at + 2..span.end).find(|&it| tokens.word(it) == "(");
                    signature = open.map(|open| (at, open));
                }
                "(" if ATTRIBUTES.contains(&previous) || TYPE_OPERATORS.contains(&previous) => {}
                "(" if signature.is_none() && !has_value => signature = Some((name, at)),
                "=" => has_value |= signature.is_none(),
                ":" if signature.is_some() => initialisers = initialisers.or(Some(at)),
                "{" if initialisers.is_some() && !matches!(previous, "(" | "{" | "...") => {}
                "{" if !has_value => {
                    let namespace = (start..at).find(|&it| tokens.word(it) == "namespace");
                    if let Some(signature) = signature {
                        let code = initialisers.unwrap_or(at)..tokens.skip(at);
                        self.add_function(
                            tokens,
                            start,
                            signature,
                            code,
                            &Scope { is_c, ..scope.clone() },
                        );
                        return tokens.skip(at);
                    } else if namespace.is_some() || tokens.word(start) == "extern" {
                        let name = namespace
                            .map(|it| tokens.spell(it + 1..at))
                            .filter(|it| !it.is_empty());
                        let path = scope.path.clone() + &name.map_or(String::new(), |it| it + "::");
                        self.read(
                            tokens,
                            tokens.inside(at),
                            &Scope { path, is_c, ..Scope::default() },
                        );
                        return tokens.skip(at);
                    } else if class && !tokens.has(&(start..at), &["enum"]) {
                        let typedef =
                            (tokens.word(start) == "typedef").then(|| tokens.word(tokens.skip(at)));
                        let class_names =
                            [previous].into_iter().chain(typedef).map(String::from).collect();
                        self.read(
                            tokens,
                            tokens.inside(at),
                            &Scope { is_class: true, class_names, ..scope.clone() },
                        );
                    }
                }
                ";" => {
                    // A bracket that starts with a literal has an initialiser, and no parameters.
                    match signature.filter(|&(_, open)| {
                        tokens.is_name(open + 1) || matches!(tokens.word(open + 1), ")" | "::")
                    }) {
                        Some(signature) => {
                            self.add_function(tokens, start, signature, at..at, scope)
                        }
                        None => self.add_globals(tokens, start..at, scope),
                    }
                    return at + 1;
                }
                _ => {}
            }
        }
        span.end
    }

    fn add_function(
        &mut self,
        tokens: &'a Tokens,
        start: usize,
        (name, open): (usize, usize),
        code: Span,
        scope: &Scope,
    ) {
        let parts = tokens.split(tokens.inside(open)).into_iter();
        let parts = parts.filter(|part| part.len() > 1 || tokens.word(part.start) != "void");
        let parameters =
            parts.map(|part| Variable::all(tokens, part, code.end, true).pop()).collect();
        let body = (!code.is_empty()).then(|| tokens.partner(code.end - 1));
        let (head, name, scope) = (start..name, tokens.word(name), scope.clone());
        self.by_name.entry(name).or_default().push(self.functions.len());
        self.functions.push(Function {
            tokens,
            name,
            head,
            scope,
            parameters,
            body,
            code,
            locals: OnceCell::new(),
        });
    }

    fn add_globals(&mut self, tokens: &'a Tokens, span: Span, scope: &Scope) {
        for variable in Variable::all(tokens, span, tokens.len(), false) {
            let (next, is_member) =
                (self.globals.len() + 1, scope.is_class && !variable.is_static());
            let namesakes = self.globals.entry(variable.name).or_default();
            let number = namesakes.first().map_or(next, |first| first.number);
            namesakes.push(Global {
                variable,
                is_member,
                class_names: scope.class_names.clone(),
                number,
            });
        }
    }
}
