//! Several cards, processes and ranks.

use std::time::Duration;
use std::{fs, thread};

use crate::support::aocx::Aocx;
use crate::support::kernels::{SUITE, VADD};
use crate::support::machine::{build_folder, simulated_board};
use crate::support::xclbin::Xclbin;
use crate::support::{Machine, Stack, required};

#[test]
fn processes_share_a_xilinx_card_only_for_the_same_design() {
    let Some(machine) = Machine::with(Stack::Xrt) else { return };
    let machine = machine
        .file("a.xclbin", Xclbin::of("kernel void k(int n) {}").bytes())
        .file("b.xclbin", Xclbin::of("kernel void other(int n) {}").bytes());
    let slow = machine.cards(r#"[{"faults": [{"kernel": "k", "ends": "never"}]}]"#);
    let mut holder = slow.spawn_fpgart("-v run a k n=1");
    while !String::from_utf8_lossy(&slow.read("stderr")).contains("loaded") {
        thread::sleep(Duration::from_millis(20));
    }
    let machine = slow.cards("[{}]");
    machine.fpgart("run a k n=1").output();
    let refusal = machine.fpgart("run b other n=1").error();
    assert_says!(refusal, "is in use by process ", "(fpgart), with another design");

    let process = refusal.split("process ").nth(1).unwrap().split(' ').next().unwrap();
    machine.run("sh", &format!("-c 'kill -9 {process}'")).output();
    holder.wait().unwrap();
    machine.fpgart("run b other n=1").output();
}

fn three_boards() -> Machine {
    Machine::board()
        .set("SIM_BOARD_VARIANTS", "sim_a10,sim_a10,sim_a10")
        .file("vadd.aocx", Aocx::of(VADD).bytes())
}

#[test]
fn each_local_rank_takes_its_own_card() {
    for (variable, rank, card) in [
        ("SLURM_LOCALID", "1", "aclsim1"),
        ("OMPI_COMM_WORLD_LOCAL_RANK", "5", "aclsim2"),
        ("MPI_LOCALRANKID", "0", "aclsim0"),
    ] {
        let machine = three_boards().set(variable, rank);
        assert_says!(machine.example().output(), card);
        assert_eq!(machine.board_log().matches("open ").count(), 1);
    }
    assert_says!(
        three_boards().set("SLURM_LOCALID", "1").set("FPGART_DEVICE", "aclsim2").example().output(),
        "aclsim2"
    );
}

#[test]
fn ranks_under_open_mpi_have_a_card_and_a_timeline_each() {
    let Some(example) =
        required(build_folder().join("../../examples-mpi/debug/fpgart-mpi-example"))
    else {
        return;
    };
    let machine = three_boards()
        .set("FPGART_TRACE", "trace.json")
        .set("OMPI_ALLOW_RUN_AS_ROOT", "1")
        .set("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1");
    let printed = machine
        .run("mpirun", &format!("--oversubscribe --mca btl self,vader -n 3 {example:?}"))
        .output();
    assert_says!(printed, "aclsim0", "aclsim1", "aclsim2", "sums are right");
    for rank in 0..3 {
        assert_eq!(
            machine.fpgart(&format!("profile trace.rank{rank}.json --json")).json()["kernels"][0]["name"],
            "vadd"
        );
    }
}

#[test]
fn a_stream_spreads_over_the_cards_and_keeps_its_order() {
    let numbers: Vec<f32> = (0..10_001).map(|i| i as f32).collect();
    let machine = three_boards()
        .file("in.bin", bytemuck::cast_slice::<f32, u8>(&numbers))
        .file("ones.bin", bytemuck::cast_slice::<f32, u8>(&[1.0; 100]));
    let line = "stream vadd vadd a=@in b=ones.bin sum=@out n=@len --batch 100 -o out.bin -i";
    assert_says!(
        machine.fpgart(&format!("{line} in.bin")).output(),
        "101 batches",
        "aclsim0",
        "aclsim2"
    );
    assert_eq!(
        bytemuck::pod_collect_to_vec::<u8, f32>(&machine.read("out.bin")),
        Vec::from_iter(numbers.iter().map(|x| x + 1.0))
    );
    assert_says!(machine.fpgart(&format!("{line} out.bin")).error(), "overwrite the input");
    assert_says!(
        machine.file("odd.bin", "12345").fpgart(&format!("{line} odd.bin")).error(),
        "middle of an element"
    );
}

#[test]
fn intels_runtime_is_found_with_no_icd_file() {
    let library = fs::read(simulated_board()).unwrap();
    let machine = Machine::bare().file("sdk/lib/libalteracl.so", library).set("SIM_BOARD_DIR", ".");
    assert_eq!(machine.fpgart("devices --json").json(), serde_json::json!([]));
    let mut machine = machine;
    for (variable, folder) in [
        ("INTELFPGAOCLSDKROOT", "sdk"),
        ("ALTERAOCLSDKROOT", "sdk"),
        ("LD_LIBRARY_PATH", "sdk/lib"),
    ] {
        let folder = machine.path(folder);
        machine = machine.set(variable, folder);
        assert_eq!(machine.fpgart("devices --json").json()[0]["vendor"], "intel");
        machine = machine.unset(variable);
    }
}

#[test]
fn the_self_test_passes_on_every_stack_and_notices_a_wrong_kernel() {
    for stack in [Stack::Pocl, Stack::Emulator, Stack::Xrt, Stack::Board] {
        let Some(machine) = Machine::with(stack) else { continue };
        let machine = machine
            .file("suite.xclbin", Xclbin::of(SUITE).bytes())
            .file("suite.aocx", Aocx::of(SUITE).bytes());
        assert_eq!(machine.fpgart("selftest").output().matches("\nok ").count(), 10);
    }
    let machine = Machine::board();
    assert_says!(machine.fpgart("selftest").error(), "selftest --source");
    let wrong = machine.fpgart("selftest --source").output().replace("a[i] + b[i]", "a[i] - b[i]");
    for machine in [Stack::Xrt, Stack::Board].into_iter().filter_map(Machine::with) {
        let machine = machine
            .file("suite.aocx", Aocx::of(&wrong).bytes())
            .file("suite.xclbin", Xclbin::of(&wrong).bytes());
        assert_says!(machine.fpgart("selftest").exits(1).stdout, "FAILED  a launch");
    }
}
