//! Compiles and runs a small BERT on the IPU model. Run it from the repository's root.

use ipukit::tensor::numpy::read_npz;
use ipukit::{DeviceChoice, Session, Shapes};

pub(crate) fn main() -> Result<(), Box<dyn std::error::Error>> {
    let models = std::path::Path::new("crates/ipukit/examples/models");
    let inputs = read_npz(models.join("tiny-bert.inputs.npz"))?;
    let session = Session::new(DeviceChoice::model());
    let program = session.compile(models.join("tiny-bert.onnx"), &Shapes::of(&inputs))?;
    println!("peak: {} bytes", program.plan().peak_bytes());
    for (name, output) in session.run(program, &inputs)?.outputs {
        println!("{name}: {}", output.tensor_type());
    }
    Ok(())
}
