use serde_json::json;

use crate::sandbox::Sandbox;

/// The max load is 4 KiB, but the smallest arena is 5 KiB.
const FRAGMENTED: &str = "id,lower,upper,size\n=a,0,1,2KiB\nb,0,2,2048\nc,1,3,1024\nd,1,4,1024\n\
                          e,2,4,1024\nf,2,3,1024\ng,3,5,2048\nh,4,5,2048\n";

fn sandbox_with(csv: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", csv);
    sandbox
}

#[test]
fn the_output_reads_back_as_the_same_placement() {
    let sandbox = sandbox_with(FRAGMENTED);
    let first = sandbox
        .run("pack in.csv --capacity 5kib --output out.csv --json", 0)
        .json();
    assert_eq!(first["verdict"], "fits");
    assert_eq!(
        (&first["arena_bytes"], &first["lower_bound"]),
        (&json!(5120), &json!(4096))
    );
    assert!(first["seconds"].is_f64());
    assert!(
        sandbox
            .read("out.csv")
            .starts_with(b"id,lower,upper,size,offset\n'=a,0,1,2048,")
    );

    let again = sandbox.run("pack out.csv --json", 0);
    assert_eq!(again.json()["offsets"], first["offsets"]);
    again.assert_stderr_has(&["stay there"]);
}

#[test]
fn a_miss_says_whether_it_is_proven() {
    let sandbox = sandbox_with(FRAGMENTED);
    let cases = [
        ("--capacity 4095", "cannot-fit", "max load is 1 B over"),
        ("--capacity 4096", "cannot-fit", "exhaustive search"),
        (
            "--capacity 4096 --effort 0",
            "no-fit-found",
            "higher --effort",
        ),
    ];
    for (flags, verdict, words) in cases {
        let command = format!("pack in.csv --output out.csv {flags}");
        sandbox.run(&command, 3).assert_stdout_has(&[words]);
        assert_eq!(
            sandbox.run(&format!("{command} --json"), 3).json()["verdict"],
            verdict
        );
    }
    assert!(!sandbox.path("out.csv").exists());
}

#[test]
fn doubtful_readings_are_pointed_out() {
    let sandbox = sandbox_with("id,lower,upper,size,pool\na,0,1,4,x\nb,1,1,4,y\n");
    sandbox
        .run("pack in.csv", 0)
        .assert_stderr_has(&["\"pool\" is ignored", "line 3"]);
    sandbox.write("in.csv", "id,start,end,size\na,0,1,4\nb,1,1,4\n");
    let inclusive = sandbox.run("pack in.csv --json", 0);
    inclusive.assert_stderr_has(&["inclusive"]);
    assert_eq!(inclusive.json()["arena_bytes"], 8);
}

#[test]
fn errors_name_the_file_and_the_line() {
    let sandbox = sandbox_with("id,lower,upper,size\n\na,0,1,lots\n");
    sandbox
        .run("pack in.csv", 1)
        .assert_stderr_has(&["in.csv", "line 3", "lots"]);
    sandbox
        .run("pack absent.csv", 1)
        .assert_stderr_has(&["absent.csv"]);
    sandbox
        .run("pack in.csv --capacity 1M", 2)
        .assert_stderr_has(&["MiB"]);
    sandbox
        .run("pack in.csv --output ./in.csv", 2)
        .assert_stderr_has(&["another name"]);

    sandbox.write(
        "in.csv",
        "id,lower,upper,size,offset\na,0,2,4,0\nb,1,3,4,2\n",
    );
    sandbox
        .run("pack in.csv", 1)
        .assert_stderr_has(&["\"a\" on line 2", "\"b\" on line 3"]);
}
