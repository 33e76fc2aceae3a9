//! The whole pipeline, on the example models.

use ipukit::cache::{Cache, EngineOptions};
use ipukit::compiler::{CompileError, Shortfall};
use ipukit::device::{DeviceError, DeviceType};
use ipukit::dtype::DataType;
use ipukit::executable::Verdict;
use ipukit::tensor::numpy::read_npz;
use ipukit::tensor::{NamedTensors, Tensor, compare};
use ipukit::{
    CacheStatus, CompileOptions, DeviceChoice, Error, IpuCount, Program, Session, Shapes,
};

const MODELS: [(&str, f64); 7] = [
    ("tiny-bert", 1e-4),
    ("tiny-external-data", 1e-4),
    ("tiny-if", 1e-4),
    ("tiny-inception", 1e-4),
    ("tiny-lstm", 1e-4),
    ("tiny-mlp-fp16", 1e-2),
    ("tiny-randwire", 1e-4),
];

fn tensors(model: &str, kind: &str) -> NamedTensors {
    read_npz(format!("examples/models/{model}.{kind}.npz")).unwrap()
}

fn compile(session: &Session, model: &str) -> Program {
    let shapes = Shapes::of(&tensors(model, "inputs"));
    (session.compile(format!("examples/models/{model}.onnx"), &shapes)).unwrap()
}

fn run(session: &Session, model: &str) -> NamedTensors {
    let run = session.run(compile(session, model), &tensors(model, "inputs"));
    run.unwrap().outputs
}

/// Shadow memory turns any read of a dead or overwritten tensor into an error.
fn sim(tiles: u32, ipus: IpuCount) -> Session {
    let device = DeviceChoice::new().with_type(DeviceType::Sim);
    Session::new(device.with_tiles(tiles)).with_options(CompileOptions::default().with_ipus(ipus))
}

#[test]
fn outputs_match_onnxruntime_and_do_not_depend_on_the_split() {
    for (model, tolerance) in MODELS {
        let outputs = run(&Session::new(DeviceChoice::model()), model);
        for (name, expected) in tensors(model, "expected") {
            let error = compare(&expected, &outputs[&name]).unwrap().relative_error;
            assert!(error <= tolerance, "{model} {name}: {error}");
        }
        assert_eq!(
            run(&sim(4, IpuCount::Exactly(4)), model),
            outputs,
            "{model}"
        );
    }
}

#[test]
fn peaks_lie_between_the_bound_and_the_input_order_and_arenas_are_tight() {
    for (model, _) in MODELS {
        let program = compile(&sim(4, IpuCount::default()), model);
        let (plan, stage) = (program.plan(), &program.plan().stages[0]);
        assert!(
            plan.analysis.peak_lower_bound <= plan.peak_bytes(),
            "{model}"
        );
        assert!(
            plan.peak_bytes() <= plan.analysis.input_order_peak_bytes,
            "{model}"
        );
        let slack = (stage.peak_grains / 100).max(1);
        assert!(stage.arena_grains <= stage.peak_grains + slack, "{model}");
    }
}

#[test]
fn scheduling_lowers_the_peak_of_a_wide_model() {
    let program = compile(&Session::new(DeviceChoice::model()), "tiny-inception");
    assert!(program.plan().peak_bytes() < program.plan().analysis.input_order_peak_bytes);
}

#[test]
fn a_model_that_does_not_fit_has_a_plan_but_does_not_run() {
    let session = sim(1, IpuCount::default());
    let shapes = Shapes::default()
        .with_dim("batch", 512)
        .with_dim("sequence", 16);
    let program = (session.compile("examples/models/tiny-bert.onnx", &shapes)).unwrap();
    let shortfall = Shortfall::of(program.plan()).unwrap();
    assert_eq!(shortfall.verdict, Verdict::CannotFit);
    assert!(shortfall.missing_bytes_per_tile() > 0);
    let sizes = shortfall
        .live_tensors
        .iter()
        .map(|it| it.tensor_type.byte_len() as u64);
    assert_eq!(sizes.sum::<u64>(), shortfall.step.unwrap().live_bytes);
    assert!(matches!(
        session.load(program),
        Err(Error::Compile(CompileError::DoesNotFit(_)))
    ));
}

#[test]
fn the_plan_is_the_same_without_the_weight_file() {
    let folder = tempfile::tempdir().unwrap();
    let alone = folder.path().join("model.onnx");
    std::fs::copy("examples/models/tiny-external-data.onnx", &alone).unwrap();
    let session = Session::new(DeviceChoice::model());
    let shapes = Shapes::of(&tensors("tiny-external-data", "inputs"));
    let mut weightless = session.compile(alone, &shapes).unwrap();
    assert_eq!(
        weightless.plan(),
        compile(&session, "tiny-external-data").plan()
    );
    assert!(matches!(
        weightless.executable(),
        Err(Error::Compile(CompileError::Weights(_)))
    ));
}

#[test]
fn wide_inputs_are_narrowed_only_when_they_fit() {
    let session = Session::new(DeviceChoice::model());
    let mut runner = session.load(compile(&session, "tiny-lstm")).unwrap();
    let mut inputs = tensors("tiny-lstm", "inputs");
    let exact = runner.run(&inputs).unwrap();
    let (name, tensor) = inputs.pop_first().unwrap();
    let mut run_with = |tensor: Tensor| runner.run(&[(name.clone(), tensor)].into());

    let narrowed = run_with(tensor.convert_to(DataType::Float64).unwrap()).unwrap();
    assert_eq!(narrowed.outputs, exact.outputs);
    assert_eq!(
        (
            exact.converted_inputs.len(),
            narrowed.converted_inputs.len()
        ),
        (0, 1)
    );

    let count = tensor.tensor_type().element_count();
    let huge = Tensor::from_slice(tensor.shape(), &vec![1e300_f64; count]).unwrap();
    assert!(matches!(run_with(huge), Err(Error::InputConversion { .. })));
    let integers = Tensor::from_slice(tensor.shape(), &vec![1_i32; count]).unwrap();
    assert!(matches!(
        run_with(integers),
        Err(Error::Device(DeviceError::Input(_)))
    ));
}

#[test]
fn dims_and_input_shapes_share_a_cache_entry_and_a_hit_makes_its_profile() {
    let folder = tempfile::tempdir().unwrap();
    let session = Session::new(DeviceChoice::model()).with_cache(Cache::new(folder.path()));
    let first = compile(&session, "tiny-bert");
    assert_eq!(first.cache_status(), CacheStatus::Miss);

    let reports = folder.path().join("reports");
    let profiled = session
        .with_engine_name("bert")
        .with_engine_options(EngineOptions::from_iter([
            ("autoReport.all", "true"),
            ("autoReport.directory", reports.to_str().unwrap()),
        ]));
    let mut by_dims = Shapes::default();
    by_dims.dims = first.plan().dims.clone();
    let second = (profiled.compile("examples/models/tiny-bert.onnx", &by_dims)).unwrap();
    assert_eq!(second.cache_status(), CacheStatus::Hit);
    assert_eq!(second.plan(), first.plan());
    assert!(reports.join("bert/profile.pop").is_file());
}
