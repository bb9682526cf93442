//! The projects that the commands of a script set up, as the options that a component's `.cfg` file
//! has for the same purpose.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use quick_xml::escape::escape;
use serde::{Deserialize, Serialize};

use super::tcl::Call;

/// It is in a project's folder, since one script often makes a project and another simulates it.
const KEPT: &str = "fpgart-project.json";
/// hls4ml reads the solutions from this file. One that Vitis has written is left as it is.
const LIST: &str = "hls.app";
const LIST_START: &str = "<project tool=\"fpgart\"><solutions>";
const COMPONENTS_SOLUTION: &str = "hls";

type Settings = Vec<(String, String)>;

#[derive(Default, Serialize, Deserialize)]
struct Project {
    files: Settings,
    solutions: BTreeMap<String, Settings>,
}

/// What the commands of a script have set up by their end.
#[derive(Default)]
pub struct Projects {
    /// By their folders.
    all: BTreeMap<PathBuf, Project>,
    folder: PathBuf,
    solution: String,
}

impl Projects {
    pub fn of(calls: &[Call]) -> Self {
        let mut projects = Self::default();
        calls.iter().for_each(|call| projects.apply(call));
        projects
    }

    fn apply(&mut self, call: &Call) {
        let first = call.words.first().map_or("", |it| it);
        let resets = call.option("reset").is_some();
        match &*call.name {
            "open_project" | "open_component" => {
                (self.folder, self.solution) =
                    (call.folder.join(first), COMPONENTS_SOLUTION.into());
            }
            "open_solution" => self.solution = first.into(),
            _ => {}
        }
        let project = self.all.entry(self.folder.clone()).or_insert_with_key(|folder| {
            let kept = fs::read(folder.join(KEPT)).unwrap_or_default();
            serde_json::from_slice(&kept).unwrap_or_default()
        });
        let settings = project.solutions.entry(self.solution.clone()).or_default();
        match &*call.name {
            "open_project" | "open_component" if resets => *project = Project::default(),
            "open_solution" if resets => settings.clear(),
            "set_top" => set(&mut project.files, "syn.top".into(), first.into()),
            "set_part" => set(settings, "part".into(), first.into()),
            "add_files" | "add_file" => call.files().for_each(|file| project.add(file, call)),
            "remove_files" | "remove_file" => call.files().for_each(|file| project.remove(file)),
            name if name.starts_with("set_directive_") => {
                let kind = name.trim_start_matches("set_directive_");
                let options = call.options.iter().map(|(key, value)| format!("{key}={value}"));
                let words = Vec::from_iter(call.words.iter().cloned().chain(options));
                let (key, subject) = (format!("syn.directive.{kind}"), call.words.join(" "));
                let is_same = |old: &str| {
                    old.split(' ').filter(|it| !it.contains('=')).eq(subject.split(' '))
                };
                settings.retain(|(old_key, old)| *old_key != key || !is_same(old));
                settings.push((key, words.join(" ")));
            }
            name if name.starts_with("config_") => {
                let group = name.trim_start_matches("config_");
                for (key, value) in &call.options {
                    set(settings, format!("syn.{group}.{key}"), value.clone());
                }
            }
            _ => {}
        }
    }

    /// Where Vitis has the files of the open solution.
    pub fn solution_folder(&self) -> PathBuf {
        self.folder.join(&self.solution)
    }

    /// Those of the open solution, under the names that `v++` has for them.
    pub fn options(&self) -> impl Iterator<Item = (String, String)> {
        let all = self.all.get(&self.folder).into_iter().flat_map(|project| {
            project.files.iter().chain(project.solutions.get(&self.solution).into_iter().flatten())
        });
        all.map(|(name, value)| match &**name {
            "part" => (name.clone(), value.clone()),
            _ => (format!("hls.{name}"), value.clone()),
        })
    }

    pub fn save(&self) -> Result<()> {
        for (folder, project) in self.all.iter().filter(|it| it.0.is_absolute()) {
            project.save(folder).with_context(|| format!("cannot write {}", folder.display()))?;
        }
        Ok(())
    }
}

fn set(settings: &mut Settings, key: String, value: String) {
    settings.retain(|it| it.0 != key);
    settings.push((key, value));
}

impl Project {
    fn save(&self, folder: &Path) -> io::Result<()> {
        let names = self.solutions.keys().filter(|name| folder.join(name).is_dir());
        let solutions = names.map(|name| format!("<solution name=\"{}\"/>", escape(name)));
        let list = format!("{LIST_START}{}</solutions></project>\n", String::from_iter(solutions));
        fs::create_dir_all(folder)?;
        let old = fs::read(folder.join(LIST));
        if old.map_or(true, |old| old.starts_with(LIST_START.as_bytes())) {
            fs::write(folder.join(LIST), list)?;
        }
        fs::write(folder.join(KEPT), serde_json::to_vec(self)?)
    }

    /// A file that is added again has only its new flags, unless the command appends them.
    fn add(&mut self, file: &str, call: &Call) {
        let side = match (call.option("blackbox"), call.option("tb")) {
            (Some(_), _) => "syn.blackbox",
            (_, Some(_)) => "tb",
            _ => "syn",
        };
        if call.option("appendflags").is_none() {
            self.files.retain(|it| !it.0.starts_with(side) || !is_about(it, file));
        }
        self.files.push((format!("{side}.file"), file.into()));
        self.files.extend(["cflags", "csimflags"].into_iter().filter_map(|kind| {
            Some((format!("{side}.file_{kind}"), format!("{file},{}", call.option(kind)?)))
        }));
    }

    fn remove(&mut self, file: &str) {
        self.files.retain(|it| !is_about(it, file));
    }
}

fn is_about((key, value): &(String, String), file: &str) -> bool {
    let own = value.split(',').next().unwrap_or(value);
    key.contains(".file") && own.trim_start_matches("./") == file.trim_start_matches("./")
}
