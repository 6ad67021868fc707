//! A model with its inputs settled: all that can be refused before any backend is opened.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use etalon_core::ModelFile;
use etalon_onnx::{
    Cut, Data, Graph, IS_RANDOM, Layouts, Model, Obstacle, Program, Room, shape_text,
};
use etalon_results::{ModelInfo, ModelInput, Unsupported};
use tempfile::TempDir;

use super::arrays;
use super::feeds::{Input, SharedInputs, share};
use crate::Error;
use crate::backend::{hash_files, is_among};
use crate::config::machine;
use crate::config::model::Request;
use crate::config::select::{NamedStep, count_steps};
use crate::config::spec::Spec;
use crate::random::Stream;
use crate::workload::refusals;

/// A model's file, read.
#[derive(Debug)]
pub struct ModelSource {
    pub(super) model: Model,
    pub(super) room: Room,
    took: Duration,
}

impl ModelSource {
    /// Refuses a file that nothing could run.
    pub fn open(file: &Path) -> Result<ModelSource, Error> {
        let (room, started) = (Room(machine::describe()?.1), Instant::now());
        Ok(ModelSource { model: Model::open(file, room)?, room, took: started.elapsed() })
    }
}

/// What all backends are given of a model.
pub struct ModelJob<'a> {
    pub(super) request: &'a Request,
    pub(crate) info: ModelInfo,
    pub(super) graph: Graph<'a>,
    pub(super) room: Room,
    pub(super) inputs: Vec<Data>,
    /// Other inputs that suit the same steps, if there are any.
    pub(super) others: Option<Vec<Data>>,
    /// For each input, whether its elements may be timed in another order.
    renewable: Vec<bool>,
    /// For each output, the file of `--expect` and what it holds.
    pub(super) expected: Vec<Option<(String, Data)>>,
    /// Before any fusion.
    pub(super) program: Result<Program, Vec<Obstacle>>,
    /// Says which generated inputs may decide how much work it does, if any.
    pub(crate) warning: Option<String>,
    /// The time to read and lower it.
    pub(super) took: Duration,
    dimensions: BTreeMap<String, usize>,
    /// The model, and its data, inputs and expected outputs.
    pub(super) files: Vec<PathBuf>,
    /// Whether its inputs are those of the run's first file.
    pub(super) has_shared_inputs: bool,
}

impl<'a> ModelJob<'a> {
    /// Cuts the model, makes its inputs and lowers it.
    pub fn new(
        source: &'a ModelSource,
        request: &'a Request,
        seed: u64,
    ) -> Result<ModelJob<'a>, Error> {
        ModelJob::sharing(source, request, seed, &SharedInputs::new())
    }

    /// The same, with these inputs in place of generated ones wherever they suit it.
    pub(super) fn sharing(
        ModelSource { model, room, took }: &'a ModelSource,
        request: &'a Request,
        seed: u64,
        shared: &SharedInputs,
    ) -> Result<ModelJob<'a>, Error> {
        let tensors = |names: &[String]| {
            let names = names.iter().map(|name| name.trim()).filter(|name| !name.is_empty());
            names.map(|name| model.tensor(name)).collect::<Result<Vec<_>, _>>()
        };
        let graph = model.cut(&Cut {
            inputs: tensors(&request.feeds.layers)?,
            outputs: tensors(&request.outputs)?,
            targets: tensors(&request.targets)?,
        })?;
        let (mut fed, dimensions) = request.feeds.inputs(model, &graph, *room, Stream(seed))?;
        let has_shared_inputs = share(&mut fed, shared, &graph);
        let inputs: Vec<Data> = fed.iter().map(|input| input.data.clone()).collect();
        let started = Instant::now();
        let program = match graph.lower(&inputs, Layouts::Free) {
            Err(etalon_onnx::Error::Unlowered(obstacles)) => Err(obstacles),
            lowered => Ok(lowered?),
        };
        let took = *took + started.elapsed();
        let mut files = Vec::from_iter(model.files().map(Path::to_owned));
        files.extend(fed.iter().filter_map(|input| input.file.clone()));
        let mut expected = vec![None; graph.outputs.len()];
        for (name, file, data) in
            arrays::read("--expect", &request.expected, (model, &graph.outputs), *room)?
        {
            files.push(file.clone());
            let at = graph.outputs.iter().position(|own| *own == name).expect("one of them");
            let file = file.display().to_string();
            let shape = program.as_ref().map_or(data.shape(), |program| program.output_shape(at));
            if shape != data.shape() {
                let why = format!(
                    "its shape is {}, but that of `{name}` is {}",
                    shape_text(data.shape()),
                    shape_text(shape)
                );
                return Err(Error::at(&file, why));
            }
            if expected[at].replace((file, data)).is_some() {
                return Err(Error::at("--expect", format!("`{name}` is given twice")));
            }
        }
        let others =
            Some(fed.iter().map(Input::other).collect()).filter(|others| *others != inputs);
        let renewable = fed.iter().map(Input::may_be_renewed).collect();
        let warning = generated_shapes(&graph, &fed);
        let info = describe(model, &graph, request, fed);
        Ok(ModelJob {
            request,
            info,
            graph,
            room: *room,
            inputs,
            others,
            renewable,
            expected,
            program,
            warning,
            took,
            dimensions,
            files,
            has_shared_inputs,
        })
    }

    /// What results call the model.
    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// The backend of `--reference`.
    pub fn reference(&self) -> Option<&Spec> {
        self.request.reference.as_ref()
    }

    /// Whether a file is the model, or some of its data, inputs or expected outputs.
    pub fn reads(&self, file: &Path) -> bool {
        is_among(file, &self.files)
    }

    /// As the id of a case: equal for runs that can be compared.
    pub(crate) fn id(&self) -> String {
        let shapes = self
            .info
            .inputs
            .iter()
            .map(|input| format!("/{}={}", input.name, shape_text(&input.shape)));
        let cut = [("output", &self.graph.outputs), ("target", &self.graph.targets)].into_iter();
        let cut = cut.filter(|(_, names)| !self.graph.is_whole && !names.is_empty());
        let cut = cut.map(|(key, names)| format!("/{key}={}", names.join("+")));
        format!("model/{}{}", self.info.name, shapes.chain(cut).collect::<String>())
    }

    /// Its name, and the size of each named dimension.
    pub(super) fn params(&self) -> BTreeMap<String, String> {
        let sizes = self.dimensions.iter().map(|(name, size)| (name.clone(), size.to_string()));
        sizes.chain([("model".to_owned(), self.info.name.clone())]).collect()
    }

    /// Those of a batch: the size of a dimension that is named so, or else of the first axis of all inputs that have several.
    pub(super) fn items(&self) -> usize {
        let named = self.dimensions.iter().find(|(name, _)| name.to_lowercase().contains("batch"));
        let mut firsts =
            self.inputs.iter().filter(|own| own.shape().len() > 1).map(|own| own.shape()[0]);
        let first = firsts.next().filter(|&first| firsts.all(|own| own == first));
        named.map(|(_, size)| *size).or(first).unwrap_or(1)
    }

    pub(super) fn shared_inputs(&self) -> SharedInputs {
        self.graph
            .inputs
            .iter()
            .map(|own| own.name.clone())
            .zip(self.inputs.iter().cloned())
            .collect()
    }

    /// The inputs, each with its elements in a random order if it may be.
    pub(super) fn shuffled_inputs(&self, stream: Stream) -> Vec<Data> {
        let shuffled = |(data, &is_renewable): (&Data, &bool)| {
            if !is_renewable {
                return data.clone();
            }
            let mut elements =
                Vec::from_iter(data.bytes().chunks(data.bytes().len() / data.count()));
            stream.shuffle(&mut elements);
            Data::new(data.element(), data.shape().to_vec(), &elements.concat())
                .expect("as many bytes")
        };
        self.inputs.iter().zip(&self.renewable).map(shuffled).collect()
    }

    /// The nodes that cannot be lowered.
    pub(super) fn obstacles(&self) -> Vec<Unsupported> {
        refusals::of_obstacles(self.program.as_ref().err().map_or(&[], Vec::as_slice))
    }

    /// Those of them that are random.
    pub(super) fn random_nodes(&self) -> Vec<Unsupported> {
        self.obstacles().into_iter().filter(|node| node.reason.ends_with(IS_RANDOM)).collect()
    }

    /// Refuses a model that breaks ONNX's rules on its inputs.
    pub(super) fn check_valid(&self) -> Result<(), Error> {
        let obstacles = self.program.as_ref().err().into_iter().flatten();
        let invalid = Vec::from_iter(obstacles.filter(|obstacle| obstacle.is_invalid).cloned());
        if invalid.is_empty() {
            return Ok(());
        }
        let nodes = refusals::list(&refusals::of_obstacles(&invalid));
        Err(Error::at(&self.info.file, format!("it is not valid on these inputs:\n{nodes}")))
    }

    /// The ids of the distinct cases that a backend is offered first, and a note if they are not of all nodes.
    pub fn cases(&self) -> Result<(Vec<String>, Option<String>), Error> {
        let (steps, note) = self.steps()?;
        Ok((count_steps(steps).into_iter().map(|case| case.id).collect(), note))
    }

    /// The same for every step, with its node's name.
    pub fn steps(&self) -> Result<(Vec<NamedStep>, Option<String>), Error> {
        let ids = |program| {
            let program = self.offer(program, &HashSet::new());
            Vec::from_iter(
                program.steps().map(|(case, node)| (case.id().to_owned(), node.name.clone())),
            )
        };
        if let Ok(program) = &self.program {
            return Ok((ids(program), None));
        }
        let (part, nodes) = (
            self.graph.lower_part(&self.inputs, Layouts::Free)?.0,
            refusals::list(&self.obstacles()),
        );
        match ids(&part) {
            none if none.is_empty() => Err(Error::input(format!(
                "the model has no cases, since it cannot be lowered:\n{nodes}"
            ))),
            some => Ok((
                some,
                Some(format!(
                    "the cases leave out these nodes, and all that follow from them:\n{nodes}"
                )),
            )),
        }
    }

    /// Says which nodes a backend that takes steps has only one way through, if any.
    pub(super) fn fixed_note(&self) -> Option<String> {
        let mut fixed =
            Vec::from_iter(self.program.as_ref().ok()?.fixed.iter().map(ToString::to_string));
        let mut seen = HashSet::new();
        fixed.retain(|node| seen.insert(node.clone()));
        let more =
            if fixed.len() > 1 { format!(" and {} more", fixed.len() - 1) } else { String::new() };
        Some(format!(
            "its steps are fixed by the values of these inputs at {}{more}, so it does not work those values out",
            fixed.first()?
        ))
    }

    pub(super) fn offer(&self, program: &Program, refused: &HashSet<String>) -> Program {
        if self.request.fuse { program.fused(refused) } else { program.clone() }
    }

    /// The memory for its check, and for each backend. Each of those has two workers, and the check of the steps keeps
    /// all buffers as they were and as they are.
    pub(super) fn bytes_needed(&self) -> Result<[u64; 2], Error> {
        let bytes: u64 = match &self.program {
            Ok(program) => {
                program.schedule(0, self.room)?.buffers.iter().map(|&size| size as u64).sum()
            }
            Err(_) => self.info.file_bytes.unwrap_or(0),
        };
        Ok([4, 2].map(|copies| bytes.saturating_mul(copies)))
    }

    /// Refuses a model whose buffers do not fit in memory, when so many backends hold them.
    pub fn check_fits(&self, backends: usize) -> Result<(), Error> {
        let [shared, each] = if self.program.is_ok() { self.bytes_needed()? } else { [0; 2] };
        let (bytes, needed) =
            (each / 2, shared.saturating_add(each.saturating_mul(backends as u64)));
        if needed <= self.room.0 {
            return Ok(());
        }
        let [bytes, needed, available] = [bytes, needed, self.room.0].map(ByteSize);
        Err(Error::input(format!(
            "the model at these sizes cannot fit in memory: it needs {needed} ({bytes} for each worker, and copies for checking), and {available} is available"
        )))
    }

    /// The file of some of the model's nodes, for a backend that takes whole models. It lasts for as
    /// long as what comes with it.
    pub(super) fn file_of(&self, graph: &Graph) -> Result<(ModelFile, Option<TempDir>), Error> {
        let dimensions = self.dimensions.clone().into_iter().collect();
        let file =
            ModelFile { path: std::path::absolute(&self.request.file)?, dimensions, traced: false };
        if graph.is_whole {
            return Ok((file, None));
        }
        let folder = TempDir::new()?;
        let path = folder.path().join("cut.onnx");
        graph.save(&self.inputs, &path)?;
        Ok((ModelFile { path, ..file }, Some(folder)))
    }
}

/// A generated length or speed can leave a model a part of its usual work.
fn generated_shapes(graph: &Graph, inputs: &[Input]) -> Option<String> {
    graph.outputs.iter().zip(graph.shape_dependences()).find_map(|(output, deciding)| {
        let generated = deciding.into_iter().map(|place| &inputs[place]).filter(|input| input.is_generated);
        let names = Vec::from_iter(generated.map(|input| format!("`{}`", input.name)));
        (!names.is_empty()).then(|| {
            format!(
                "the shape of `{output}` may depend on the generated values of {}, and so may the time; give real ones with --input",
                names.join(", ")
            )
        })
    })
}

fn describe(model: &Model, graph: &Graph, request: &Request, inputs: Vec<Input>) -> ModelInfo {
    let stem = || request.file.file_stem().unwrap_or_default().display().to_string();
    let input = |Input { name, data, source, .. }| ModelInput {
        name,
        dtype: data.element().to_string(),
        shape: data.shape().to_vec(),
        source,
    };
    ModelInfo {
        name: request.name.clone().filter(|name| !name.is_empty()).unwrap_or_else(stem),
        file: request.file.display().to_string(),
        hash: hash_files(model.files()),
        opset: model.opset(),
        nodes: graph.node_count(),
        inputs: inputs.into_iter().map(input).collect(),
        outputs: graph.outputs.clone(),
        targets: graph.targets.clone(),
        fuse: request.fuse,
        pacing: request.pacing,
        show: request.show,
        reference: request.reference.as_ref().map(ToString::to_string),
        file_bytes: Some(model.files().filter_map(|file| Some(file.metadata().ok()?.len())).sum()),
        ..ModelInfo::default()
    }
}
