//! `profiler.xml`: what each of a kernel's counters counts, and where in the source.

use std::collections::{HashMap, HashSet};

use fpgart_bitstream::{Bitstream, Format};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use crate::ProfileError;

/// The runtime dumps the counters of all autorun kernels under this name.
pub(super) const AUTORUN_STAND_IN: &str = "Intel_Internal_Collect_Autorun_Profiling";

/// A piece of hardware that has counters.
#[derive(Default)]
pub(super) struct Instance {
    /// `space;direction;style;memory;kernel-side bits;memory-side bits;note`
    pub attribute: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    is_autorun: bool,
}

/// One counter.
pub(super) struct Connection {
    pub kernel: String,
    pub instance: String,
    pub compute_unit: u32,
    pub tag: String,
}

#[derive(Default)]
pub(in crate::read) struct CounterMap {
    pub origin: String,
    pub clock_mhz: Option<f64>,
    connections: Vec<Connection>,
    /// For each name that a row can have, the positions of its connections.
    rows: HashMap<String, Vec<usize>>,
    /// By kernel and name.
    instances: HashMap<(String, String), Instance>,
    kernels: HashSet<String>,
    is_aocx: bool,
}

fn attribute(tag: &BytesStart<'_>, name: &str) -> Option<String> {
    let found = tag.attributes().with_checks(false).flatten().find(|found| found.key.0 == name)?;
    let value = found.normalized_value(XmlVersion::Implicit1_0);
    Some(value.unwrap_or_else(|_| found.value.clone()).into_owned())
}

impl CounterMap {
    /// A design without counters has an empty map.
    pub fn of(design: &Bitstream) -> Result<Self, ProfileError> {
        let facts = design.description();
        let mut map = Self {
            origin: design.origin().into(),
            clock_mhz: facts.clocks.first().map(|clock| clock.mhz),
            kernels: facts.kernels.iter().map(|kernel| kernel.name.clone()).collect(),
            is_aocx: facts.format == Format::Aocx,
            ..Self::default()
        };
        if let Some(xml) = design.counter_map().filter(|_| map.is_aocx) {
            map.parse(&fpgart_base::text::decode(xml)).map_err(|why| ProfileError::Unusable {
                path: design.origin().into(),
                why: format!("its counter map is damaged: {why}"),
            })?;
        }
        let is_autorun = |counter: &Connection| {
            counter.kernel == AUTORUN_STAND_IN
                || map.instance(counter).is_some_and(|instance| instance.is_autorun)
                || facts.kernel(&counter.kernel).is_some_and(|kernel| kernel.autorun)
        };
        let autorun: HashSet<&str> =
            map.connections.iter().filter(|one| is_autorun(one)).map(|one| &*one.kernel).collect();
        let mut rows: HashMap<String, Vec<usize>> = HashMap::new();
        for (position, Connection { kernel, .. }) in map.connections.iter().enumerate() {
            rows.entry(kernel.clone()).or_default().push(position);
        }
        let of_autorun = |at: &usize| autorun.contains(&*map.connections[*at].kernel);
        if !autorun.is_empty() {
            let all = || (0..map.connections.len()).filter(of_autorun).collect();
            rows.entry(AUTORUN_STAND_IN.into()).or_insert_with(all);
        }
        Ok(Self { rows, ..map })
    }

    fn parse(&mut self, xml: &str) -> Result<(), String> {
        let (mut reader, mut current) = (Reader::from_str(xml), None);
        loop {
            let tag = match reader.read_event().map_err(|error| error.to_string())? {
                Event::Start(tag) | Event::Empty(tag) => tag,
                Event::End(tag) if tag.name().0 == "PROFILER" => return Ok(()),
                Event::Eof => return Err("the XML ends before its root does".into()),
                _ => continue,
            };
            let text = |name| attribute(&tag, name).unwrap_or_default();
            let number = |name| attribute(&tag, name)?.trim().parse().ok();
            match tag.name().0 {
                "MODULEINST" => {
                    let is_autorun = text("isAutorun") == "true";
                    let key = current.insert((text("function"), text("name"))).clone();
                    let instance = Instance {
                        attribute: text("attribute"),
                        is_autorun,
                        ..Instance::default()
                    };
                    self.instances.insert(key, instance);
                }
                // An access that stands for several in the source is put at the first of them.
                "DEBUG" => {
                    let instance = current.as_ref().and_then(|key| self.instances.get_mut(key));
                    if let Some(instance) = instance.filter(|instance| instance.line.is_none()) {
                        instance.file = attribute(&tag, "file").filter(|file| !file.is_empty());
                        instance.line = number("line").filter(|&line| line > 0);
                        instance.column = number("column");
                    }
                }
                "CONNECTION" => self.connections.push(Connection {
                    kernel: text("function"),
                    instance: text("moduleinst"),
                    compute_unit: number("compute_unit").unwrap_or(0),
                    tag: text("port_tag"),
                }),
                _ => {}
            }
        }
    }

    pub(super) fn instance(&self, counter: &Connection) -> Option<&Instance> {
        self.instances.get(&(counter.kernel.clone(), counter.instance.clone()))
    }

    /// The i-th of these is the i-th counter of the rows of that name.
    pub(super) fn connections(&self, row: &str) -> impl ExactSizeIterator<Item = &Connection> {
        let positions = self.rows.get(row).map_or(&[][..], Vec::as_slice);
        positions.iter().map(|&position| &self.connections[position])
    }

    pub fn has_kernel(&self, name: &str) -> bool {
        self.rows.contains_key(name) || self.kernels.contains(name)
    }

    /// Whether this build writes such rows. The error says what it has instead.
    pub fn check(&self, row: &str, count: usize) -> Result<(), String> {
        match self.connections(row).len() {
            _ if !self.is_aocx => Err("that file is no aocx".into()),
            _ if count > 0 && self.connections.is_empty() => {
                Err("that build has none: it was not made with `aoc -profile`".into())
            }
            // How the autorun kernels share their row is not published, so it refuses nothing.
            _ if row == AUTORUN_STAND_IN => Ok(()),
            _ if !self.has_kernel(row) => {
                let mut known: Vec<&str> = self.kernels.iter().map(String::as_str).collect();
                known.sort_unstable();
                Err(format!("that build has only the kernels {}", known.join(", ")))
            }
            mapped if mapped == count => Ok(()),
            mapped => Err(format!("that build has {mapped}")),
        }
    }
}
