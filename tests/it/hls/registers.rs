//! Results in registers, restarts and mailboxes, from a host on XRT's native API.

use super::shell;
use crate::support::machine::{link_flags, xrt};
use crate::support::{Machine, repository};

const KERNELS: &str = r#"extern "C" {
void square(int x, int& result) { result = x * x; }
void count(int* total) { ++*total; }
void negate(int x, int& result) { result = -x; }
}"#;

#[test]
fn a_reference_is_a_register_and_a_kernel_restarts_with_the_values_in_its_mailbox() {
    let Some(xrt) = xrt() else { return };
    let machine = Machine::pocl()
        .file("k.cpp", KERNELS)
        .file(
            "pre.tcl",
            "config_interface -s_axilite_mailbox both -s_axilite_auto_restart_counter 1",
        )
        .file("host.cpp", std::fs::read(repository().join("tests/hosts/mailbox.cpp")).unwrap())
        .set("XILINX_XRT", xrt)
        .set("LDFLAGS", link_flags().join(" "));
    let ran = shell(
        &machine,
        "v++ -c -k square k.cpp -o square.xo
         v++ -c -k count k.cpp -o count.xo --hls.syn.interface.s_axilite_auto_restart_counter=1
         v++ -c -k negate k.cpp -o negate.xo --hls.pre_tcl pre.tcl
         v++ -l *.xo
         c++ -std=c++17 -w -I$XILINX_XRT/include host.cpp -L$XILINX_XRT/lib $LDFLAGS -lxrt_coreutil -luuid
         ./a.out a.xclbin",
    );
    assert_eq!(ran.output(), "49 5 -2 -3 -4\n");
}
