//! A model in a worker, in either of the two forms that backends take.

use std::time::Duration;

use etalon_core::{Flags, ModelFile};
use etalon_host::{Described, Exchange, Failure, FreshCall, ModelOutput, Phase, Transfer, Worker};
use etalon_onnx::{Data, Element, Graph, Schedule};

use crate::backend::if_supported;

pub(super) enum Loaded {
    Steps(Schedule),
    Whole(ModelFile),
}

/// Allocates a schedule's buffers and writes its constants. Gives the backend's time for that.
pub(super) fn place(
    worker: &mut Worker,
    exchange: &Exchange,
    schedule: &Schedule,
) -> Result<Duration, Failure> {
    Ok(worker.alloc_model(schedule.buffers.clone())? + write_constants(worker, exchange, schedule)?)
}

pub(super) fn write_constants(
    worker: &mut Worker,
    exchange: &Exchange,
    schedule: &Schedule,
) -> Result<Duration, Failure> {
    schedule
        .constants
        .iter()
        .map(|(buffer, contents)| worker.put(exchange, (*buffer, schedule.margin), contents))
        .sum()
}

/// An output of a whole model and the backend's time to give it, or else why it cannot be read.
pub(super) fn fetch(
    worker: &mut Worker,
    exchange: &Exchange,
    name: &str,
) -> Result<Result<(Data, Duration), String>, Failure> {
    let data =
        |(Described { element, shape, .. }, bytes, time): (_, Vec<u8>, _)| match Element(element) {
            element if element.size().is_none() => Ok(Err(format!("it is of {element}"))),
            element => Data::new(element, shape, &bytes)
                .map(|data| Ok((data, time)))
                .map_err(|why| Failure::Refused(Phase::Fetch, etalon_core::Error::failed(why))),
        };
    if_supported(worker.fetch(exchange, name))?.map_or_else(|why| Ok(Err(why)), data)
}

impl Loaded {
    pub(super) fn feed(
        &self,
        worker: &mut Worker,
        exchange: &Exchange,
        graph: &Graph,
        inputs: &[Data],
    ) -> Result<Transfer, Failure> {
        let mut transfer = Transfer::default();
        for (at, input) in inputs.iter().enumerate() {
            let time = match self {
                Loaded::Steps(schedule) => {
                    let port = &schedule.inputs[at];
                    worker.put(exchange, (port.buffer, port.offset), port.encode(input).bytes())
                }
                Loaded::Whole(_) => {
                    let described = Described {
                        element: input.element().0,
                        shape: input.shape().to_vec(),
                        bytes: input.bytes().len(),
                    };
                    worker.feed(exchange, &graph.inputs[at].name, described, input.bytes())
                }
            };
            transfer.add(input.bytes().len(), time?);
        }
        Ok(transfer)
    }

    /// What the last run has left. An output that is no tensor of numbers comes back empty.
    pub(super) fn outputs(
        &self,
        worker: &mut Worker,
        exchange: &Exchange,
        graph: &Graph,
    ) -> Result<(Vec<Data>, Transfer), Failure> {
        let mut transfer = Transfer::default();
        let output = |(at, name): (usize, &String)| match self {
            Loaded::Steps(schedule) => {
                let port = &schedule.outputs[at];
                let mut buffer = vec![0; schedule.buffers[port.buffer.0]];
                transfer.add(buffer.len(), worker.get(exchange, port.buffer, &mut buffer)?);
                Ok(port.decode(&buffer))
            }
            Loaded::Whole(_) => {
                let none = |_| (Data::from_fn(Element::F32, &[0], |_| 0.0), Duration::ZERO);
                let (data, time) = fetch(worker, exchange, name)?.unwrap_or_else(none);
                transfer.add(data.bytes().len(), time);
                Ok(data)
            }
        };
        let outputs =
            graph.outputs.iter().enumerate().map(output).collect::<Result<_, Failure>>()?;
        Ok((outputs, transfer))
    }

    /// An output that a read must wait for all work to get, if there is one to read.
    pub(super) fn last_output(&self, graph: &Graph) -> Option<ModelOutput> {
        match self {
            Loaded::Steps(schedule) => {
                let operands = schedule.steps.last()?.step.operands();
                let written = operands.iter().find(|operand| operand.flags.contains(Flags::WRITE));
                Some(ModelOutput::Buffer(written?.buffer))
            }
            Loaded::Whole(_) => graph.outputs.last().cloned().map(ModelOutput::Named),
        }
    }

    /// Runs it once on some inputs. Gives the times of that, and the outputs.
    pub(super) fn infer(
        &self,
        worker: &mut Worker,
        exchange: &Exchange,
        graph: &Graph,
        inputs: &[Data],
    ) -> Result<(FreshCall, Vec<Data>), Failure> {
        let write = self.feed(worker, exchange, graph, inputs)?;
        let call = worker.run_model(0)?;
        let (outputs, read) = self.outputs(worker, exchange, graph)?;
        Ok((FreshCall { write, call, read }, outputs))
    }
}
