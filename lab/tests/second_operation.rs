//! All that a new operation takes: a kernel, a planner and a reference. The back ends and the lab do the rest.

use kernels_gpu::device::Global;
use kernels_gpu::primitives::vector_add::{SCALAR, Vectors};
use lab::measure::{Entry, Meter, Referee, Specimen, Stage, Trial};
use lab::report::cards::Collection;
use lab::results::{Case, CheckRecord, FORMAT, Machine, Record, ResultFile, Settings};
use runtime::backend::{Backend, Choice, Selection};
use runtime::op::{Access, Effort, Op, Operand, Plannable};
use runtime::plan::{Launch, Plan, Scalars};
use runtime::{Card, Error, Result};

/// z = x + y.
#[derive(Clone, Copy)]
struct Sum {
    addresses: [u64; 3],
    len: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Length(u64);

impl Op for Sum {
    type Problem = Length;
    type Operands = [Operand; 3];

    fn operands(&self) -> [Operand; 3] {
        let vector =
            |name, place: usize, access| Operand::new(name, self.addresses[place], ("f32", 4), [(self.len, 1)], access);
        [vector("x", 0, Access::Read), vector("y", 1, Access::Read), vector("z", 2, Access::Write)]
    }

    fn on(&self, operands: &[Operand; 3]) -> Self {
        Self { addresses: operands.map(|operand| operand.address), ..*self }
    }

    fn scalars(&self) -> Scalars {
        Scalars::default()
    }

    fn pose(&self) -> Result<Length> {
        Ok(Length(self.len))
    }
}

impl Plannable for Length {
    type Op = Sum;
    /// How many elements too many the kernel takes.
    type Variant = i64;

    fn example(&self) -> Sum {
        Sum { addresses: [0; 3], len: self.0 }
    }

    fn plans(&self, excess: i64, _: &Card, _: bool) -> Result<Vec<Plan>> {
        let len = self.0.saturating_add_signed(excess);
        let blocks = len.div_ceil(SCALAR.info.needs.threads.into()) as u32;
        let launch = Launch::of(&SCALAR, [blocks, 1, 1], move |arguments| {
            let [a, b, c] = [0, 1, 2].map(|place| Global::new(arguments.address(place)));
            Ok(Vectors { a, b, c, len })
        });
        Ok(vec![launch.into()])
    }

    fn effort(&self, _: &Plan) -> Effort {
        Effort { seconds: self.0 as f64 * 1e-6, most_instructions: 0 }
    }

    fn sizes(&self) -> String {
        format!("{} elements", self.0)
    }
}

/// 0, 1, 2 and so on, as both x and y.
struct Ramp(Vec<u8>);

impl Specimen for Ramp {
    type Op = Sum;

    fn call(&self) -> Sum {
        Length(self.0.len() as u64 / 4).example()
    }

    fn contents(&self, place: usize) -> Option<&[u8]> {
        (place < 2).then_some(&self.0)
    }

    fn flops(&self) -> f64 {
        self.call().len as f64
    }
}

struct Doubled;

impl Referee<'_> for Doubled {
    type Specimen = Ramp;

    fn judge(&mut self, stage: &Stage<Ramp>, _: bool, record: &mut Record) -> anyhow::Result<()> {
        let mut z = vec![0; stage.inputs.0.len()];
        stage.read(2, &mut z)?;
        let passed = z.as_chunks().0.iter().zip(0..).all(|(&z, i)| f32::from_ne_bytes(z) == 2.0 * i as f32);
        let (mode, text) = ("full".into(), String::new());
        record.check = Some(CheckRecord { passed, mode, max_error: passed.then_some(0.0), tolerance: 0.0, text });
        Ok(())
    }
}

fn emulator() -> Backend {
    Backend::open(&Selection { choice: Choice::Emulator, ..Selection::default() }).unwrap()
}

#[test]
fn the_back_end_checks_its_operands() {
    let (backend, mut memory) = (emulator(), [1.0f32, 2.0, 10.0, 20.0, 0.0, 0.0]);
    let start = memory.as_mut_ptr() as u64;
    // SAFETY: every address is null, and refused, or in `memory`.
    let add = |addresses| unsafe { backend.call_on_host(&Sum { addresses, len: 2 }, 0, true) };
    add([start, start + 8, start + 16]).unwrap();
    assert_eq!(memory[4..], [11.0, 22.0]);
    for (addresses, words) in [
        ([start, start + 8, start + 12], "z overlaps y"),
        ([start, 0, start + 16], "y is a null pointer"),
        ([start + 1, start + 8, start + 16], "not aligned to its f32"),
    ] {
        assert!(matches!(add(addresses), Err(Error::Input(message)) if message.contains(words)), "{words}");
    }
    let huge = Length(1 << 28);
    let refusal = backend.emulator().unwrap().admit(&huge, &backend.plan(&huge, 0).unwrap()).unwrap_err();
    assert!(refusal.to_string().starts_with("268435456 elements could take"), "{refusal}");
}

#[test]
fn the_lab_counts_checks_and_reports_it() {
    let (backend, ramp) = (emulator(), Ramp((0..1000).flat_map(|i| (i as f32).to_ne_bytes()).collect()));
    let problem = ramp.call().problem_anywhere().unwrap();
    let plan = |excess| backend.plan(&problem, excess).unwrap();
    let tallies = lab::explain::tally::count(backend.emulator().unwrap(), &plan(0), &problem, &[], true).unwrap();
    assert_eq!((tallies[0].kernel, tallies[0].uses("st.global")), ("vector_add", true));

    let settings: Settings =
        serde_json::from_str(r#"{"alpha":1,"beta":0,"seed":0,"cache":"cold","sample_ms":2}"#).unwrap();
    let meter = Meter::new(&backend, &settings, Default::default()).unwrap();
    let entry = |(name, excess)| Entry::new(Case::of_operation("sum of 1000", name, "f32", "ramp"), Some(plan(excess)));
    let mut entries = [("exact", 0), ("short", -1), ("long", 1)].map(entry).into();
    Trial::on(&meter, Stage::new(&backend, &ramp, true).unwrap(), Doubled).run(&mut entries);
    let results: Vec<_> = entries.into_iter().map(|entry: Entry| entry.record).collect();
    assert_eq!(results.iter().map(Record::passed).collect::<Vec<_>>(), [true, false, false]);
    assert!(results[2].error.as_ref().unwrap().contains("byte 4000 of x"), "{:?}", results[2].error);

    let folder = tempfile::tempdir().unwrap();
    let (path, machine) = (folder.path().join("sum.json"), Machine::of(&backend).unwrap());
    let file = serde_json::json!({
        "format": FORMAT, "kind": "bench", "version": "", "command": "",
        "machine": machine, "settings": settings, "results": results, "pending": [],
    });
    ResultFile::from_json(file).unwrap().write(&path).unwrap();
    let page = lab::report::page::render(&Collection::read(&[path]).unwrap()).unwrap();
    assert!(page.contains("sum of 1000") && page.contains("WRONG"), "{page}");
}
