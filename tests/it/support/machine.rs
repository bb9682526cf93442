//! A scratch folder and an environment in which only the chosen drivers exist.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::{env, thread};

use tempfile::TempDir;

use super::{required, write};

const CHILD_MARK: &str = "FPGART_TEST_CHILD";
const SECONDS_PER_PROCESS: &str = "120";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stack {
    Pocl,
    /// Intel's real FPGA emulator.
    Emulator,
    /// The real XRT, over the virtual card.
    Xrt,
    /// The simulated Intel board.
    Board,
    /// XRT 2.13 with no card, for what it does in its emulation modes.
    Noop,
}

pub struct Machine {
    folder: TempDir,
    variables: BTreeMap<String, OsString>,
}

pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Where `scripts/setup.sh` installs.
pub fn stacks() -> PathBuf {
    let home = || Path::new(&env::var_os("HOME").unwrap()).join(".cache/fpgart-test");
    env::var_os("FPGART_TEST_STACKS").map_or_else(home, PathBuf::from)
}

pub fn build_folder() -> PathBuf {
    env::current_exe().unwrap().parent().unwrap().into()
}

/// As dev-dependencies, the shims would bring the fallback into every build of an example.
fn build_shims() {
    static BUILT: std::sync::Once = std::sync::Once::new();
    // A test that runs in a process of its own has no such variable, and has its parent's build.
    let Some(cargo) = env::var_os("CARGO") else { return };
    BUILT.call_once(|| {
        let mut build = Command::new(cargo);
        build
            .args(["build", "--quiet", "--workspace", "--lib", "--examples"])
            .current_dir(super::repository());
        build.args((!cfg!(debug_assertions)).then_some("--release"));
        build.arg("--target-dir").arg(build_folder().join("../.."));
        assert!(build.status().unwrap().success());
    });
}

/// The root of the XRT that runs over the virtual card. `None` if it is not installed.
pub fn xrt() -> Option<PathBuf> {
    let root = env::var_os("FPGART_TEST_XRT").map_or_else(|| stacks().join("xrt"), PathBuf::from);
    required(root.join("include/xrt")).map(|_| root)
}

pub fn simulated_board() -> PathBuf {
    build_folder().join("libsimulated_board.so")
}

impl Machine {
    /// A machine with no driver and no card. Its path has a space and an accent, as users' do.
    pub fn bare() -> Self {
        build_shims();
        let folder = tempfile::Builder::new().prefix("fpgart é ").tempdir().unwrap();
        let inherited = [
            "PATH",
            "HOME",
            "CI",
            "LD_LIBRARY_PATH",
            "FPGART_TEST_SAMPLES",
            "FPGART_TEST_STACKS",
            "FPGART_TEST_POCL",
            "FPGART_TEST_XRT",
            "FPGART_TEST_OPERATIONS",
            "FPGART_TEST_SEED",
        ];
        let variables = inherited
            .into_iter()
            .filter_map(|name| Some((name.into(), env::var_os(name)?)))
            .collect();
        let machine = Self { folder, variables };
        let [icd, sys] = ["icd", "sys"].map(|name| machine.path(name));
        fs::create_dir(&icd).unwrap();
        let caches = Path::new(env!("CARGO_TARGET_TMPDIR"));
        machine
            .set("OCL_ICD_VENDORS", icd)
            .set("FPGART_SYSFS", sys)
            .set("FPGART_CACHE_DIR", caches.join("builds"))
            .set("POCL_CACHE_DIR", caches.join("pocl"))
            // A kernel that waits for the test holds one of pocl's threads.
            .set("POCL_MAX_PTHREAD_COUNT", "4")
    }

    /// A machine with pocl and, picked by default, one more stack. `None` if that is not installed.
    pub fn with(stack: Stack) -> Option<Self> {
        let stacks = stacks();
        let machine = Self::bare()
            .driver("pocl", env::var_os("FPGART_TEST_POCL").unwrap_or("libpocl.so.2".into()));
        Some(match stack {
            Stack::Pocl => machine,
            Stack::Emulator => machine
                .driver("emulator", required(stacks.join("intel-emulator/lib/libintelocl_emu.so"))?)
                .set("CL_CONFIG_CPU_TARGET_ARCH", "core-avx2")
                .set("FPGART_DEVICE", "intel"),
            Stack::Xrt => machine
                .set("XILINX_XRT", xrt()?)
                .set("LD_PRELOAD", build_folder().join("../examples/libfpgart_card.so"))
                .cards("[{}]"),
            Stack::Noop => {
                required(stacks.join("xrt/lib/libxrt_noop.so.2"))?;
                machine.set("XILINX_XRT", stacks.join("xrt")).set("XCL_EMULATION_MODE", "noop")
            }
            Stack::Board => {
                let folder = machine.path("");
                machine.driver("board", simulated_board()).set("SIM_BOARD_DIR", folder)
            }
        })
    }

    pub fn pocl() -> Self {
        Self::with(Stack::Pocl).unwrap()
    }

    pub fn board() -> Self {
        Self::with(Stack::Board).unwrap()
    }

    /// Says what the virtual cards are like.
    pub fn cards(self, json: &str) -> Self {
        self.set("FPGART_CARDS", json)
    }

    pub fn driver(self, name: &str, library: impl AsRef<Path>) -> Self {
        self.file(format!("icd/{name}.icd"), format!("{}\n", library.as_ref().display()))
    }

    /// Puts a card on the PCI bus, as Linux shows one.
    pub fn card(self, address: &str, vendor: &str, kernel_driver: Option<&str>) -> Self {
        let card = format!("sys/bus/pci/devices/{address}");
        let machine = self
            .file(format!("{card}/vendor"), format!("{vendor}\n"))
            .file(format!("{card}/class"), "0x120000\n");
        if let Some(driver) = kernel_driver {
            symlink(format!("../../drivers/{driver}"), machine.path(card).join("driver")).unwrap();
        }
        machine
    }

    pub fn set(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.insert(name.into(), value.as_ref().into());
        self
    }

    pub fn unset(mut self, name: &str) -> Self {
        self.variables.remove(name);
        self
    }

    pub fn file(self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> Self {
        write(self.path(name), content);
        self
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// What the simulated board has seen.
    pub fn board_log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let seconds = env::var("FPGART_TEST_SECONDS").unwrap_or(SECONDS_PER_PROCESS.into());
        self.command_within(&seconds, program)
    }

    pub fn command_within(&self, seconds: &str, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("timeout");
        command.args(["--signal=KILL", seconds]).arg(program);
        command
            .env_clear()
            .envs(&self.variables)
            .current_dir(self.folder.path())
            .stdin(Stdio::null());
        command
    }

    fn cli(&self, line: &str) -> Command {
        let mut command = self.command(build_folder().join("../fpgart"));
        command.args(shlex::split(line).unwrap());
        command
    }

    /// Runs the `fpgart` command.
    pub fn fpgart(&self, line: &str) -> Ran {
        Ran::of(&mut self.cli(line))
    }

    pub fn spawn_fpgart(&self, line: &str) -> Child {
        self.cli(line)
            .stdout(Stdio::null())
            .stderr(File::create(self.path("stderr")).unwrap())
            .spawn()
            .unwrap()
    }

    /// Runs the unchanged binary of `examples/vadd.rs`.
    pub fn example(&self) -> Ran {
        self.run(build_folder().join("../examples/vadd"), "")
    }

    pub fn run(&self, program: impl AsRef<OsStr>, arguments: &str) -> Ran {
        Ran::of(self.command(program).args(shlex::split(arguments).unwrap()))
    }

    /// Compiles `tests/hosts/NAME.c` into the program `NAME`.
    pub fn host(self, name: &str, libraries: &[&OsStr]) -> Self {
        let source = super::repository().join(format!("tests/hosts/{name}.c"));
        let mut compiler = self.command("cc");
        compiler.args(["-Wall", "-Werror", "-o", name]).arg(source).args(libraries);
        Ran::of(compiler.args(link_flags())).output();
        self
    }
}

/// What a host needs to start on the C library of another XRT.
pub fn link_flags() -> Vec<String> {
    shlex::split(&env::var("FPGART_TEST_LINK_FLAGS").unwrap_or_default()).unwrap()
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    /// The standard output of a success.
    #[track_caller]
    pub fn output(self) -> String {
        self.exits(0).stdout
    }

    /// The standard error of an explained failure.
    #[track_caller]
    pub fn error(self) -> String {
        self.exits(1).stderr
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.output()).unwrap()
    }
}

/// Runs the current test again in a child process, where it calls `body`.
pub fn run_isolated(
    stack: Stack,
    prepare: fn(Machine) -> Machine,
    body: fn(Stack) -> anyhow::Result<()>,
) {
    if env::var_os(CHILD_MARK).is_some() {
        return body(stack).unwrap();
    }
    let Some(machine) = Machine::with(stack).map(prepare) else { return };
    let mut command = machine.command(env::current_exe().unwrap());
    command
        .args(["--exact", thread::current().name().unwrap(), "--nocapture"])
        .env(CHILD_MARK, "1");
    assert!(Ran::of(&mut command).output().contains("1 passed"));
}
