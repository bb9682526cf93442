//! Makes the files that XRT's profiler writes, for a run that a test describes.

use std::collections::BTreeMap;

/// A trace in the layout of XRT 2.13. Times are milliseconds.
pub struct Trace {
    head: String,
    structure: String,
    rows: BTreeMap<String, usize>,
    strings: Vec<String>,
    events: Vec<(f64, String)>,
}

impl Trace {
    fn new(kind: u32, title: &str) -> Self {
        Self {
            head: format!(
                "VTF File Version,1.1\nVTF File Type,{kind}\nPID,4711\nGenerated on,2026-02-28 23:59:58\nResolution,ms\n"
            ),
            structure: format!("Group_Start,{title}\n"),
            rows: BTreeMap::new(),
            strings: Vec::new(),
            events: Vec::new(),
        }
    }

    pub fn opencl() -> Self {
        Self::new(0, "OpenCL Host Trace")
    }

    pub fn low_overhead() -> Self {
        Self::new(0, "Low Overhead OpenCL Host Trace")
    }

    pub fn hal() -> Self {
        Self::new(0, "HAL Host Trace")
    }

    pub fn native() -> Self {
        Self::new(0, "Native API Host Trace")
    }

    /// Each unit is `kernel:unit`.
    pub fn device(units: &[&str]) -> Self {
        let mut trace = Self::new(1, "card");
        for names in units {
            let unit = names.split_once(':').unwrap().1;
            trace.structure +=
                &format!("Group_Start,Compute Unit {unit},Activity in accelerator {names}\n");
            trace.row(unit, "Executions");
            trace.row(&format!("{unit} stalls"), "External Memory Stall");
        }
        trace
    }

    pub fn with_stream(mut self, monitor: &str) -> Self {
        self.structure += &format!("Group_Start,{monitor},AXI Stream transaction over {monitor}\n");
        self.row(monitor, "Stream Activity");
        self
    }

    fn row(&mut self, key: &str, title: &str) -> usize {
        let next = self.rows.len() + 1;
        *self.rows.entry(key.into()).or_insert_with(|| {
            self.structure += &format!("Dynamic_Row,{next},{title},A remark\n");
            next
        })
    }

    fn string(&mut self, text: &str) -> usize {
        self.strings.push(text.into());
        self.strings.len()
    }

    /// `details` follow the type in the opening event.
    pub fn span(mut self, row: &str, kind: &str, [start, end]: [f64; 2], details: &str) -> Self {
        let (row, id) = (self.row(row, row), self.events.len() + 1);
        self.events.push((start, format!("{id},0,{start:.6},{row},{kind}{details}\n")));
        self.events.push((end, format!("{},{id},{end:.6},{row},{kind}\n", id + 1)));
        self
    }

    pub fn call(mut self, name: &str, times: [f64; 2]) -> Self {
        let details = format!(",{}", self.string(name));
        self.span(
            if name.contains("::") || name.starts_with(char::is_lowercase) {
                "Calls"
            } else {
                name
            },
            "API_CALL",
            times,
            &details,
        )
    }

    pub fn launch(mut self, kernel: &str, times: [f64; 2]) -> Self {
        let details = format!(",{},0,1,0", self.string(kernel));
        let row = if self.structure.contains("HAL") {
            "Calls".into()
        } else {
            format!("card:design:{kernel}")
        };
        self.span(&row, "KERNEL_ENQUEUE", times, &details)
    }

    /// `kind` is `READ` or `WRITE`.
    pub fn transfer(self, kind: &str, bytes: u64, times: [f64; 2]) -> Self {
        self.span(kind, &format!("{kind}_BUFFER"), times, &format!(",{bytes},0x4000,1,0x7f00"))
    }

    pub fn execution(self, unit: &str, times: [f64; 2]) -> Self {
        self.span(unit, "KERNEL", times, "")
    }

    pub fn text(mut self) -> String {
        self.events.sort_by(|a, b| a.0.total_cmp(&b.0));
        let strings =
            String::from_iter((1..).zip(&self.strings).map(|(id, text)| format!("{id},{text}\n")));
        let (Self { head, structure, .. }, events) =
            (&self, String::from_iter(self.events.iter().map(|it| &*it.1)));
        format!(
            "HEADER\n{head}\nSTRUCTURE\n{structure}\nMAPPING\n{strings}\nEVENTS\n{events}\nDEPENDENCIES\n\n"
        )
    }
}

pub const KERNELS: &str = "Kernel Execution\nKernel,Number Of Enqueues,Total Time (ms),Minimum Time (ms),Average Time (ms),Maximum Time (ms),";
pub const UNITS: &str = "Compute Unit Utilization\nDevice,Compute Unit,Kernel,Number Of Calls,Total Time (ms),Minimum Time (ms),Average Time (ms),Maximum Time (ms),Clock Frequency (MHz),";
pub const STALLS: &str = "Compute Units: Stall Information\nCompute Unit,Execution Count,Running Time (ms),Intra-Kernel Dataflow Stalls (ms),External Memory Stalls (ms),Inter-Kernel Pipe Stalls (ms),";
pub const TRANSFERS: &str = "Data Transfer: Host to Global Memory\nContext:Number of Devices,Transfer Type,Number Of Buffer Transfers,Transfer Rate (MB/s),Average Buffer Size (KB),Total Time (ms),Average Time (ms),";
pub const PORTS: &str = "Data Transfer: Kernels to Global Memory\nDevice,Compute Unit/Port Name,Kernel Arguments,Memory Resources,Transfer Type,Number Of Transfers,Transfer Rate (MB/s),Average Size (KB),";
pub const STREAMS: &str = "Data Transfer: Streams\nDevice,Master Port,Slave Port,Number Of Transfers,Link Utilization (%),Link Starve (%),Link Stall (%),";
pub const CALLS: &str = "OpenCL API Calls\nAPI Name,Number Of Calls,Total Time (ms),";
pub const GUIDANCE: &str = "Guidance Parameters\nParameter,Element,Value,";
pub const SYNCS: &str = "TITLE:Host Writes to Global Memory
SECTION:Host Data Transfers,Host Writes to Global Memory
COLUMN:<html>Number<br>of Writes</html>,int,How many,
COLUMN:<html>Average<br>Buffer<br>Size (KB)</html>,float,How large,
COLUMN:<html>Total<br>Time (ms)</html>,float,How long,";

/// Each table is one of the heads above, with its rows separated by spaces.
pub fn summary(tables: &[(&str, &str)]) -> String {
    let table = |(head, rows): &(&str, &str)| {
        format!(
            "{head}\n{}\n",
            String::from_iter(rows.split_whitespace().map(|row| format!("{row},\n")))
        )
    };
    let head = "Profile Summary\nGenerated on: 2026-03-01 00:00:03\nTarget devices: card-0\nFlow mode: System Run\n\n";
    head.to_owned() + &String::from_iter(tables.iter().map(table))
}

/// Samples of milliseconds and watts, of which the 3.3 V rail has 3.3.
pub fn power(device: &str, samples: &[(f64, f64)]) -> String {
    let row = |(at, watts): &(f64, f64)| {
        format!("{at},{0},10000,{0},10000,9000,850,1000,3300,41,\n", (watts - 3.3) * 50.0)
    };
    let columns = "12v_aux_curr,12v_aux_vol,12v_pex_curr,12v_pex_vol,vccint_curr,vccint_vol,3v3_pex_curr,3v3_pex_vol,fpga_temp";
    format!(
        "Target device: {device}\ntimestamp,{columns}\n{}",
        String::from_iter(samples.iter().map(row))
    )
}

pub fn index(names: &[&str]) -> String {
    let files = Vec::from_iter(
        names.iter().map(|name| serde_json::json!({"name": name, "type": "VP_TRACE"})),
    );
    format!(r#"{{"schema_version": {{"major": "1"}}, "files": {}}}"#, serde_json::json!(files))
}
