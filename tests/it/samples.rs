//! The facts in files that the vendors' own tools built.

use fpgart::bitstream::{Bitstream, Description, Target};

use crate::support::{Machine, error_of, sample};

fn read(name: &str) -> Option<Description> {
    Some(Bitstream::open(sample(name)?).unwrap().description().clone())
}

fn signatures(design: &Description) -> Vec<String> {
    design.kernels.iter().map(ToString::to_string).collect()
}

/// Each unit with the banks that it reaches, as `unit:bank,bank`.
fn wiring(design: &Description) -> String {
    let unit = |unit: &fpgart::bitstream::UnitInfo| {
        let mut banks: Vec<&str> = unit
            .banks
            .values()
            .flatten()
            .map(|&bank| design.bank(bank).unwrap().name.as_str())
            .collect();
        banks.dedup();
        format!("{}:{}", unit.name, banks.join(","))
    };
    design.kernels.iter().flat_map(|kernel| &kernel.units).map(unit).collect::<Vec<_>>().join(" ")
}

#[test]
fn xclbins_give_their_board_identity_banks_and_units() {
    const AWS: &str = "xilinx_aws-vu9p-f1-04261818_dynamic_5_0";
    for (name, board, id, banks, units) in [
        (
            "noop-a",
            "fpgart_noop_sample_1_0",
            "aaaaaaaa-0001-4000-8000-0123456789ab",
            "bank0 bank1",
            "vadd_1:bank0 vadd_2:bank1 feed_1:bank0 drain_1:",
        ),
        (
            "noop-b",
            "fpgart_noop_sample_1_0",
            "bbbbbbbb-0002-4000-8000-0123456789ab",
            "bank0 bank1",
            "vmul_1:bank1",
        ),
        ("aws-vadd", AWS, "c1087066-d39e-48c8-917a-719a3e2e28aa", "bank0", "vector_add_1:bank0"),
        (
            "labs-idct",
            "xilinx_aws-vu9p-f1_shell-v04261818_201920_2",
            "d1348309-6207-4832-8f1e-e97e9a7283e8",
            "bank0 bank1 bank3",
            "krnl_idct_slow_1:bank0,bank1 krnl_idct_1:bank0,bank1 krnl_idct_noflow_1:bank0,bank1 krnl_idct_med_1:bank0,bank1",
        ),
        (
            "labs-multicu",
            AWS,
            "e9ae3bc3-ac0e-4999-979f-0a048b3e5b1b",
            "bank0",
            "convolve_fpga_1:bank0 convolve_fpga_2:bank0 convolve_fpga_3:bank0 convolve_fpga_4:bank0",
        ),
        (
            "mlsuite-xdnn",
            "xilinx:aws-vu9p-f1-04261818:dynamic:5.0",
            "fd9685cf-bfb5-4caa-ba4c-486bd5c26ea9",
            "bank1 bank2 bank3",
            "kernelSxdnn_0:bank3 kernelSxdnn_1:bank2 kernelSxdnn_2:bank1",
        ),
        ("mlsuite-old", "xilinx:aws-vu9p-f1:4ddr-xpr-2pr:4.0", "", "", "kernelSxdnn_0:"),
        (
            "pynq-default",
            "xilinx_zcu111_name_0_1",
            "5fc9fd7e-642c-4b41-a762-5ee6f5f7ac29",
            "PSDDR",
            "",
        ),
        (
            "riallto-threshold",
            "xilinx_v1_ipu_0_0",
            "ed647773-3904-2003-2337-ca53ad824edf",
            "HOST SRAM",
            "vadd_1:HOST Riallto:SRAM,HOST",
        ),
        (
            "xrt-no-xml",
            "xilinx.com_xd_xilinx_vck190_base_202410_1_202410_1",
            "6c41dbdb-206e-a151-629a-9ed6a37c9061",
            "",
            "",
        ),
    ] {
        let Some(design) = read(&format!("{name}.xclbin")) else { return };
        let used: Vec<&str> =
            design.banks.iter().filter(|bank| bank.used).map(|bank| bank.name.as_str()).collect();
        let found = [
            design.board.clone().unwrap(),
            design.id.clone().unwrap_or_default(),
            used.join(" "),
            wiring(&design),
        ];
        assert_eq!(found, [board, id, banks, units], "{name}");
        let target =
            if name == "riallto-threshold" { Target::Simulation } else { Target::Hardware };
        assert_eq!(design.target, Some(target), "{name}");
    }
}

#[test]
fn xclbins_give_their_arguments_streams_clocks_and_monitors() {
    let names = ["noop-a", "labs-idct", "mlsuite-xdnn", "pynq-default", "riallto-threshold"];
    let [Some(noop), Some(idct), Some(xdnn), Some(pynq), Some(npu)] =
        names.map(|name| read(&format!("{name}.xclbin")))
    else {
        return;
    };
    assert_eq!(signatures(&noop)[1], "feed(global int* src, stream<int>& link, unsigned int n)");
    assert_eq!(
        noop.kernels.iter().map(|kernel| kernel.autorun).collect::<Vec<_>>(),
        [false, false, true]
    );
    assert_eq!(
        noop.streams[0].ends.iter().map(|end| &end.unit).collect::<Vec<_>>(),
        ["feed_1", "drain_1"]
    );
    assert_eq!(
        (idct.tool_version.as_deref(), idct.profiling_counters, idct.banks.len()),
        (Some("2019.2"), Some(true), 7)
    );
    assert_eq!(
        (xdnn.kernels[0].args.len(), xdnn.kernels[0].required_local_size, xdnn.profiling_counters),
        (26, None, Some(false))
    );
    assert_eq!(
        xdnn.clocks.iter().map(|clock| clock.mhz).collect::<Vec<_>>(),
        [250.0, 245.0, 476.0]
    );
    assert_eq!((pynq.banks[0].size, idct.banks[0].size), (512 << 20, 16 << 30));
    assert_eq!(npu.kernels[1].args[1].size, Some(8));
}

#[test]
fn aocx_files_give_their_board_release_clock_and_kernels() {
    for (name, board, release, version, mhz, kernel, ndrange) in [
        (
            "de1soc-14.0-dilation",
            "de1soc_sharedonly",
            "14.0.200",
            13,
            146.92,
            "dilation(global * #0, global * #1, <4 bytes> #2)",
            false,
        ),
        (
            "de1soc-14.1-vector_add-profiled",
            "de1soc_sharedonly",
            "14.1.0.186",
            13,
            139.43,
            "vector_add(global * #0, global * #1, global * #2)",
            true,
        ),
        (
            "de1soc-16.1-sobel",
            "de1soc_sharedonly_vga",
            "16.1.0.196",
            14,
            140.33,
            "sobel(global uint* frame_in, global uint* frame_out, int iterations, uint threshold)",
            false,
        ),
        (
            "de10nano-16.1-gray",
            "de10_nano_sharedonly_hdmi",
            "16.1.0.196",
            14,
            124.61,
            "grayKernel(global uchar* yuyv, uint srcStride, uint dstStride, global uchar* rgb, global uchar* gray)",
            true,
        ),
    ] {
        let Some(design) = read(&format!("{name}.aocx")) else { return };
        assert_eq!(
            (design.board.as_deref(), design.tool_version.as_deref()),
            (Some(board), Some(release))
        );
        assert_eq!(
            (design.target, design.metadata_version),
            (Some(Target::Hardware), Some(version))
        );
        assert!((design.clocks[0].mhz - mhz).abs() < 0.01, "{name}");
        assert_eq!(
            (signatures(&design), design.kernels[0].ndrange),
            (vec![kernel.to_owned()], ndrange)
        );
        assert_eq!(design.profiling_counters, Some(name.ends_with("profiled")));
    }
}

#[test]
fn the_legacy_emulators_file_has_five_autorun_kernels() {
    let Some(design) = read("emulator-19.2-syrk.aocx") else { return };
    assert_eq!(
        (design.target, design.stands_for.as_deref()),
        (Some(Target::Emulation), Some("pac_s10_dc"))
    );
    let autorun: Vec<&str> = design
        .kernels
        .iter()
        .filter(|kernel| kernel.autorun)
        .map(|kernel| kernel.name.as_str())
        .collect();
    assert_eq!(
        autorun,
        ["kernel_aFeeder", "kernel_bFeeder", "kernel_V", "kernel_drainer", "kernel_collector"]
    );
    assert_eq!(signatures(&design)[3], "kernel_Out(float _Alpha, float _Beta)");
    assert!(design.kernels.iter().all(|kernel| !kernel.ndrange));
}

#[test]
fn an_unfinished_build_can_be_inspected_but_not_loaded() {
    let Some(path) = sample("a10ref-2024.2-example.aocr") else { return };
    let machine = Machine::board()
        .set("SIM_BOARD_VARIANTS", "a10_ref_small")
        .file("x.aocx", std::fs::read(path).unwrap());
    let facts = machine.fpgart("inspect x.aocx --json").json();
    assert_eq!(
        [&facts["format"], &facts["target"], &facts["board"]],
        ["aocx", "hardware", "a10_ref_small"]
    );
    assert_says!(
        machine.fpgart("inspect x.aocx").output(),
        "printit(global int* A)\n",
        "vecsum(global int* A, constant int* B, constant int* C)"
    );
    assert_says!(machine.fpgart("run x.aocx printit").error(), ".aocr");
}

#[test]
fn an_lfs_pointer_is_called_one() {
    let Some(path) = sample("lfs-pointer.aocx") else { return };
    assert_says!(error_of(Bitstream::open(path)), "Git LFS pointer to 32239008 bytes");
}
