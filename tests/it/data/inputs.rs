use fpgart::bitstream::ElementType;
use fpgart::data::{DataType, Input, Layout, Output};
use proptest::prelude::*;

use super::{bytes, integers, machine, npy, saved, shell, ways};
use crate::support::aocx::Aocx;
use crate::support::kernels::VADD;
use crate::support::machine::stacks;
use crate::support::{property_config, repository, required, write};

#[test]
fn every_way_in_knows_numpy_by_its_content_and_reads_pipes() {
    let columns: Vec<u8> = [1, 3, 2, 4_i32].iter().flat_map(|x| x.to_be_bytes()).collect();
    let array = npy(">i4", true, "(2L, 2L)", &columns);
    let machine = machine().file("A.NPY", &array).file("a.dat", &array).file("a.csv", &array);
    for (before, input) in [
        ("", "A.NPY"),
        ("", "a.dat"),
        ("", "a.csv"),
        ("cat in.bin |", "-"),
        ("< a.dat", "/dev/stdin"),
        ("(head -c 3 a.dat; sleep 0.1; tail -c +4 a.dat) |", "-"),
        ("", "<(cat a.dat)"),
    ] {
        for way in ways(input, "out.bin") {
            shell(&machine, &format!("rm -f out.bin; {before} fpgart {way}")).output();
            assert_eq!(integers(&machine, "out.bin"), [2, 4, 6, 8], "{before} {way}");
        }
    }
}

#[test]
fn what_is_not_raw_elements_is_refused_on_every_way_in() {
    let wide: Vec<u8> = "\u{feff}1,2,3,4".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let array = npy("<i4", false, "(4,)", &[0; 16]);
    let files: [(&str, &[u8], &str); 13] = [
        ("heading", b"x,y\n", "text"),
        ("a.TSV", b"1\t2\t3\t4\t5\t6\t7\t8\n", "a .tsv file"),
        ("a.json", b"[1, 2, 3, 4, 55]", "a .json file"),
        ("a.dat", b"left;right\r\n1,5;2,5\r\n\r\n\r\n\r\n\r", "text"),
        ("a.bin", b"1 2 3 4 5 6 7 8\n", "text"),
        ("wide", &wide, "text"),
        ("a.gz", b"\x1f\x8b\x08\0\0\0\0\0\0\0\0\0\0\0\0\0", "gzip"),
        ("zip.bin", b"PK\x03\x04\0\0\0\0arr_0.npy\0\0\0", ".npz"),
        ("odd.bin", &[0; 15], "15 bytes are not a whole number"),
        ("float.npy", &npy("<f4", false, "(4,)", &[0; 16]), "it holds float32"),
        ("cut.npy", &array[..array.len() - 4], "12 of 16 bytes"),
        ("deep.npy", &npy(&"[{".repeat(12), false, "(4,)", &[]), "nests too deep"),
        ("two.npy", &array.repeat(2), "goes on after the 16 bytes"),
    ];
    for (name, content, why) in files {
        let machine = machine().file(name, content).file("out.bin", "earlier");
        for way in ways(name, "out.bin") {
            assert_says!(machine.fpgart(&way).error(), name, why);
        }
        assert_eq!(machine.read("out.bin"), b"earlier");
    }
    for way in ways("-", "out.bin") {
        assert_says!(shell(&machine(), &format!("seq 8 | fpgart {way}")).error(), "text");
    }
}

#[test]
fn text_reaches_a_kernel_that_takes_characters_and_printable_numbers_stay_numbers() {
    let source = "kernel void chars(global char* x) {} kernel void bytes(global uchar* x) {}
        kernel void words(global int* x) {}";
    let machine = machine().file("k.cl", source).file("table.csv", "1,2,3\n");
    let machine =
        machine.file("prose.txt", "It was a dark and stormy night.\n").file("p", "ABCDEFGH");
    for (kernel, file) in [("chars", "table.csv"), ("bytes", "prose.txt"), ("words", "p")] {
        machine.fpgart(&format!("run k {kernel} x={file}:out.bin")).output();
        assert_eq!(machine.read("out.bin"), machine.read(file));
    }
    assert_says!(machine.fpgart("run k bytes x=table.csv:out.bin").error(), "text");
}

#[test]
fn two_arguments_may_name_one_pipe() {
    let machine = machine();
    shell(&machine, "cat in.bin | fpgart run k add a=- b=/dev/stdin o=out.npy:1").output();
    assert_eq!(saved::<i32>(&machine, "out.npy").2, [2]);
    let both = "cat in.bin | fpgart stream k add a=@in b=- o=@out -i - -o out.bin";
    assert_says!(shell(&machine, both).error(), "can be read only once");
}

#[test]
fn designs_and_dumps_come_from_pipes_too() {
    let machine = machine().file("v.aocx", Aocx::of(VADD).bytes());
    let inspected = shell(&machine, "cat v.aocx | fpgart inspect - --json").json();
    assert_eq!(inspected["kernels"][0]["name"], "vadd");
    let profile = shell(&machine, "echo 0,2,smooth,10,20,-1,1,5 | fpgart profile - --json").json();
    assert_eq!(profile["kernels"][0]["name"], "smooth");
    shell(&machine, "fpgart run <(cat k.cl) bump x=in.bin:out.bin").output();
    assert_eq!(integers(&machine, "out.bin"), [2, 2, 3, 4]);
    shell(&machine, "fpgart pack v.aocx -o - | fpgart unpack - -o out").output();
    assert_eq!(machine.read("out/v.aocx"), machine.read("v.aocx"));
}

#[test]
fn numbers_that_would_change_their_meaning_are_refused() {
    let machine = machine().file("f.cl", "kernel void k(global double* o, double x) { *o = x; }");
    assert_says!(machine.fpgart("run f k o=o.npy:1 x=1e400").error(), "not a value of double");
    assert_says!(machine.fpgart("run f k o=o.npy:1,024 x=1").error(), "not a number of elements");
}

#[test]
fn real_numpy_agrees_on_what_goes_in_and_comes_out() {
    let Some(python) = required(stacks().join("python/bin/python")) else { return };
    let script = repository().join("tests/hosts/arrays.py");
    let line = format!("{script:?} {:?}", env!("CARGO_BIN_EXE_fpgart"));
    assert_eq!(machine().run(python, &line).output(), "passed\n");
}

proptest! {
    #![proptest_config(property_config(300))]

    #[test]
    fn what_is_written_is_read_back_in_pieces_of_any_size(
        name in prop::sample::select(&["uchar", "short4", "float", "float3", "double16"][..]),
        data in prop::collection::vec(any::<u8>(), 0..2000),
        piece in 1..40_usize,
    ) {
        let data_type = DataType::from(ElementType::parse(name).unwrap());
        let data = &data[..data.len() - data.len() % data_type.bytes()];
        let folder = tempfile::tempdir()?;
        let mut output = Output::create(folder.path().join("a.npy"), Layout::new(data_type.clone(), None))?;
        data.chunks(piece).try_for_each(|part| output.write(part))?;
        output.finish()?;
        let mut input = Input::open(folder.path().join("a.npy"), data_type.clone())?;
        prop_assert_eq!(input.shape().unwrap_or_default(), [data.len() / data_type.bytes()]);
        for part in data.chunks(piece * data_type.bytes()).chain([&[][..]]) {
            prop_assert_eq!(input.read(piece)?, part);
        }
    }

    #[test]
    fn a_damaged_header_gives_all_the_data_or_an_error_that_names_the_file(
        edits in prop::collection::vec((any::<prop::sample::Index>(), r#"[(),'<>\[\]a-z0-9]{0,2}|99999999999999999999|4294967296"#), 1..4),
        name in prop::sample::select(&["int", "int3", "struct", "fields"][..]),
    ) {
        let mut dtype = "[('a', '>i4'), ('b', [('c', '>i4', (3,))])], 'fortran_order': True, 'shape': (2, 3)".to_owned();
        for (place, insert) in edits {
            let at = place.index(dtype.len());
            dtype.replace_range(at..=at, &insert);
        }
        let header = format!("{{'descr': {dtype}}}\n");
        let file = [b"\x93NUMPY\x01\0", bytes(&[header.len() as u16]), header.as_bytes(), &[7; 96]].concat();
        let folder = tempfile::tempdir()?;
        let data_type = match name {
            "fields" => super::records::with_padding(),
            _ => ElementType::parse(name).map(DataType::from).unwrap_or_default(),
        };
        match Input::open(write(folder.path().join("a.npy"), file), data_type).and_then(|mut input| input.read_all()) {
            Ok(data) => prop_assert_eq!(data.iter().filter(|&&byte| byte == 7).count(), 96),
            Err(error) => prop_assert!(error.to_string().contains("a.npy"), "{error}"),
        }
    }
}

#[test]
fn a_file_of_several_parts_goes_in_and_comes_out_whole() {
    let (rows, columns) = (3, 1_500_001);
    let values = Vec::from_iter(0..rows * columns);
    let by_columns = Vec::from_iter(values.iter().map(|at| at % rows * columns + at / rows));
    let array = npy("<i4", true, &format!("({rows}, {columns})"), bytes(&by_columns));
    let machine = machine().file("a.bin", bytes(&values)).file("a.npy", array);
    for input in ["a.bin", "a.npy"] {
        let count = values.len();
        machine.fpgart(&format!("run k.cl twice a={input} o=out.bin:{count} n={count}")).output();
        assert!(integers(&machine, "out.bin").into_iter().eq(values.iter().map(|it| 2 * it)));
    }
}
