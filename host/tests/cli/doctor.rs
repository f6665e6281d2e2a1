//! `doctor`, and what every command says when the driver or the card is missing or old.

use serde_json::Value;

use crate::support::{Outcome, Sandbox};

fn finding<'a>(report: &'a Value, name: &str) -> &'a Value {
    report["findings"].as_array().unwrap().iter().find(|finding| finding["name"] == name).unwrap()
}

#[test]
fn each_missing_tool_has_a_remedy() {
    let sandbox = Sandbox::new();
    let run = |line| {
        let mut command = sandbox.command(line);
        let settings = ["PATH", "OXGEMM_NCU", "OXGEMM_NSYS", "OXGEMM_CUBLAS", "RUSTC"];
        Outcome::of(command.envs(settings.map(|name| (name, sandbox.path("nothing")))))
    };
    let report = run("doctor --json").json();
    for name in ["cuBLAS", "ncu", "nsys", "kernel toolchain"] {
        assert_eq!(finding(&report, name)["state"], "missing", "{name}");
    }
    let text = run("doctor").ok().stdout;
    for finding in report["findings"].as_array().unwrap() {
        assert_eq!(finding["state"] == "missing", finding["remedy"].is_string(), "{finding}");
        assert!(text.contains(finding["remedy"].as_str().unwrap_or_default()), "{text}");
    }
}

#[cfg(target_os = "linux")]
mod with_a_mock_driver {
    use super::*;

    struct Machine(Sandbox);

    impl Machine {
        fn new() -> Self {
            Self(Sandbox::with_mock_driver(""))
        }

        fn run(&self, settings: &[(&str, &str)], line: &str) -> Outcome {
            let mut command = self.0.command(line);
            command.env("LD_LIBRARY_PATH", self.0.path("")).env("OXGEMM_CUBLAS", self.0.path("nothing"));
            Outcome::of(command.env_remove("OXGEMM_BACKEND").env_remove("CUDA_VISIBLE_DEVICES").envs(settings.to_vec()))
        }
    }

    #[test]
    fn a_card_is_described() {
        let text = Machine::new().run(&[], "doctor").ok().stdout;
        for words in ["CUDA 13.0", "PTX up to 9.0", "Mock H100 (sm_90)", "132 SMs", "67 TFLOP/s", "3352 GB/s", "fourth"]
        {
            assert!(text.contains(words), "no {words:?} in: {text}");
        }
    }

    #[test]
    fn each_reason_for_having_no_card_is_named() {
        let machine = Machine::new();
        let check = |settings: &[(&str, &str)], words: &str| {
            machine.run(settings, "--backend gpu --size 8").fails(3, words);
            let list = machine.run(settings, "list").ok();
            assert!(list.stderr.contains("emulator") && list.stderr.contains(words), "{}", list.stderr);
            assert!(machine.run(settings, "doctor").ok().stdout.contains(words));
        };
        check(&[("MOCK_CARDS", "0")], "finds no card");
        check(&[("MOCK_CARDS", "0"), ("CUDA_VISIBLE_DEVICES", "")], "CUDA_VISIBLE_DEVICES is empty");
        check(&[("MOCK_INIT", "803")], "differ in version");
        // A code that is newer than cust.
        check(&[("MOCK_INIT", "12345")], "(12345)");
        machine.run(&[], "list --device 1").fails(3, "no card 1");
        machine.0.write("libcuda.so.1", "");
        check(&[], "no NVIDIA driver");
    }

    #[test]
    fn a_driver_older_than_the_ptx_is_refused_with_both_versions() {
        let (machine, old) = (Machine::new(), [("MOCK_VERSION", "11040")]);
        machine.0.write("a.csv", "1,2\n3,4\n");
        let line = "multiply a.csv a.csv -o c.csv --dtype f16 --variant hopper";
        machine.run(&old, line).fails(3, "PTX 8.").fails(3, "up to 7.4");
        assert_eq!(finding(&machine.run(&old, "doctor --json").json(), "kernels")["state"], "missing");
    }
}
