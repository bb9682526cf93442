//! fpgart's own headers for what Vitis has.

use super::with_types;
use crate::support::Machine;

#[test]
fn the_usual_macros_of_a_design_break_no_header() {
    let Some(machine) = with_types() else { return };
    let macros = "A COUNT DELAY DEST ID K M MODE N ONE SIGN SIZE USER WIDTH".split(' ');
    let headers = "ap_axi_sdata hls_array_partition hls_burst_maxi hls_directio hls_fence hls_half \
        hls_math hls_np_channel hls_print hls_task hls_vector";
    let bench = String::from("#include <ap_int.h>\n")
        + &String::from_iter(macros.map(|name| format!("#define {name} 3\n")))
        + &String::from_iter(headers.split(' ').map(|name| format!("#include <{name}.h>\n")))
        + "int main() {
            const int table[] = {1, 2, 4, 8, 16};
            hls::axis_user<WIDTH> mark;
            mark.set_user(9);
            return hls::gather<int, N>(table, {4, 1, 3}).reduce_add() + mark.get_user();
        }";
    machine.file("bench.cpp", bench).fpgart("csim bench.cpp").exits(27);
}

#[test]
fn printf_takes_amds_numbers() {
    let Some(machine) = with_types() else { return };
    let bench = r#"#include <ap_int.h>
        int main() {
            ap_int<20> whole = -5;
            char text[16];
            snprintf(text, sizeof text, "%x", whole.range(7, 0));
            std::printf("%d %s %.2f %d %d\n", whole, text, ap_fixed<8, 4>(1.25), whole[2], 7);
        }"#;
    assert_eq!(
        machine.file("bench.cpp", bench).fpgart("csim bench.cpp").output(),
        "-5 fb 1.25 0 7\n"
    );
}

#[test]
fn a_burst_may_be_empty_or_start_at_any_byte() {
    let Some(machine) = with_types() else { return };
    let bench = r#"#include <hls_burst_maxi.h>
        int main() {
            alignas(8) char text[] = "abcdefghijklmno";
            hls::burst_maxi<long long> port((long long*)text);
            port.read_request(1, 0), port.write_request(1, 0), port.write_response();
            port.read_request_unaligned<short>(1, 2), port.write_request_unaligned<short>(9, 2);
            for (int i = 0; i < PAIRS; i++) port.write<short>(port.read<short>());
            port.write_response();
            puts(text);
        }"#;
    let machine = machine.file("bench.cpp", bench);
    assert_eq!(machine.fpgart("csim bench.cpp -DPAIRS=2").output(), "abcdefghibcdeno\n");
    assert_says!(machine.fpgart("csim bench.cpp -DPAIRS=3").error(), "with no request");
}

#[test]
fn a_header_that_is_missing_comes_with_advice() {
    let machine = Machine::pocl().file("bench.cpp", "#include <hls_opencv.h>");
    assert_says!(machine.fpgart("csim bench.cpp").error(), "hls_opencv.h needs closed parts");
}
