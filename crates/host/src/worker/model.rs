//! What the parent asks of a worker about a model.

use std::os::unix::fs::FileExt;
use std::time::Duration;

use etalon_core::{BufferId, ModelFile, NodeCall, Step};

use super::{OTHER_QUESTION, Worker};
use crate::protocol::{Answer, ModelRequest, Request};
use crate::{CommandList, Described, Exchange, Failure, ModelOutput, Phase, Sample};

impl Worker {
    /// Allocates buffers of these sizes for a model's steps. A buffer's id is its index.
    pub fn alloc_model(&mut self, sizes: Vec<usize>) -> Result<Duration, Failure> {
        ask!(self, Alloc, Request::Model(ModelRequest::Alloc(sizes)), Answer::Took(time) => time)
    }

    /// Writes to one of them, so many bytes in.
    pub fn put(
        &mut self,
        exchange: &Exchange,
        (buffer, offset): (BufferId, usize),
        data: &[u8],
    ) -> Result<Duration, Failure> {
        exchange.staged.write_all_at(data, 0)?;
        let request = ModelRequest::Put { buffer, offset, bytes: data.len() };
        ask!(self, Write, Request::Model(request), Answer::Took(time) => time)
    }

    /// Reads all of one into `data`, which is as long. Gives the backend's time for that.
    pub fn get(
        &mut self,
        exchange: &Exchange,
        buffer: BufferId,
        data: &mut [u8],
    ) -> Result<Duration, Failure> {
        let request = Request::Model(ModelRequest::Get(buffer));
        let time = ask!(self, Read, request, Answer::Took(time) => time)?;
        exchange.returned.read_exact_at(data, 0)?;
        Ok(time)
    }

    /// Prepares a list of steps on them, to follow any that are prepared already.
    pub fn prepare_list(&mut self, steps: Vec<Step>) -> Result<Duration, Failure> {
        ask!(self, Prepare, Request::Model(ModelRequest::Prepare(steps)), Answer::Took(time) => time)
    }

    /// With a second backend open, whether the first takes each of some steps on the model's buffers.
    pub fn takes(&mut self, steps: Vec<Step>) -> Result<Vec<bool>, Failure> {
        ask!(self, Prepare, Request::Model(ModelRequest::Takes(steps)), Answer::Takes(all) => all)
    }

    /// As [`transform_tile`](Worker::transform_tile), for a step on the model's buffers.
    pub fn model_transform_tile(&mut self, step: Step) -> Result<usize, Failure> {
        ask!(self, Prepare, Request::Model(ModelRequest::TransformTile(step)), Answer::Tile(tile) => tile)
    }

    /// How the two have shared the runs since the last call.
    pub fn time_split(&mut self) -> Result<crate::TimeSplit, Failure> {
        ask!(self, Read, Request::Model(ModelRequest::TimeSplit), Answer::TimeSplit(split) => split)
    }

    /// Has the backend load a model whole.
    pub fn load_model(&mut self, file: ModelFile) -> Result<Duration, Failure> {
        ask!(self, Load, Request::Model(ModelRequest::Load(file)), Answer::Took(time) => time)
    }

    /// Sets an input of that.
    pub fn feed(
        &mut self,
        exchange: &Exchange,
        name: &str,
        described: Described,
        data: &[u8],
    ) -> Result<Duration, Failure> {
        exchange.staged.write_all_at(data, 0)?;
        let request = ModelRequest::Feed(name.to_owned(), described);
        ask!(self, Feed, Request::Model(request), Answer::Took(time) => time)
    }

    /// An output of that, and the backend's time to give it.
    pub fn fetch(
        &mut self,
        exchange: &Exchange,
        name: &str,
    ) -> Result<(Described, Vec<u8>, Duration), Failure> {
        let request = Request::Model(ModelRequest::Fetch(name.to_owned()));
        let (described, time) =
            ask!(self, Fetch, request, Answer::Fetched(what, time) => (what, time))?;
        let mut data = vec![0; described.bytes];
        exchange.returned.read_exact_at(&mut data, 0)?;
        Ok((described, data, time))
    }

    /// Runs the list with this index, or else the whole model, once and with its calls logged.
    pub fn run_model(&mut self, list: usize) -> Result<Duration, Failure> {
        let request = Request::Model(ModelRequest::Run(list));
        ask!(self, Run, request, Answer::Samples(samples) => samples.iter().map(|one| one.host).sum())
    }

    /// Times so many runs of the first list, or else of the whole model.
    pub fn time_model(&mut self, runs: usize) -> Result<Vec<Sample>, Failure> {
        ask!(self, Run, Request::Model(ModelRequest::Time { runs }), Answer::Samples(all) => all)
    }

    /// Times so many runs together, and then two reads of an output. The first takes longer if work was
    /// still going on.
    pub fn model_lag(&mut self, runs: u64, output: ModelOutput) -> Result<[Duration; 3], Failure> {
        let request = Request::Model(ModelRequest::Lag { runs, output });
        ask!(self, Run, request, Answer::Lag(times) => times)
    }

    /// Ends each later run of the model, or of a list, with a read inside the clock.
    pub fn end_runs_with_read(&mut self, output: ModelOutput) -> Result<(), Failure> {
        ask!(self, Run, Request::Model(ModelRequest::ReadBack(output)), Answer::Done => ())
    }

    /// Runs all lists in order, and gives each one's start and time.
    pub fn time_each_list(&mut self) -> Result<Vec<(Duration, Sample)>, Failure> {
        ask!(self, Run, Request::Model(ModelRequest::TimeEach), Answer::Spans(all) => all)
    }

    /// Carries out some commands. Gives the time of each, and adds all that they read to `read`.
    pub fn submit(
        &mut self,
        exchange: &Exchange,
        list: &CommandList,
        read: &mut Vec<u8>,
    ) -> Result<Vec<Sample>, Failure> {
        exchange.staged.write_all_at(&list.written, 0)?;
        let request =
            ModelRequest::Submit { commands: list.commands.clone(), is_logged: list.is_logged };
        let times = ask!(self, Run, Request::Model(request), Answer::Samples(all) => all)?;
        let start = read.len();
        read.resize(start + list.read_bytes, 0);
        exchange.returned.read_exact_at(&mut read[start..], 0)?;
        Ok(times)
    }

    /// What a whole model that is traced has noted.
    pub fn profile(&mut self) -> Result<Vec<NodeCall>, Failure> {
        ask!(self, Profile, Request::Model(ModelRequest::Profile), Answer::Calls(all) => all)
    }

    /// Frees the lists, and leaves the buffers.
    pub fn release_lists(&mut self) -> Result<(), Failure> {
        ask!(self, Free, Request::Model(ModelRequest::Release), Answer::Done => ())
    }

    /// Frees all that belongs to a model.
    pub fn free_model(&mut self) -> Result<(), Failure> {
        ask!(self, Free, Request::Model(ModelRequest::Free), Answer::Done => ())
    }

    /// The bytes of the worker that are resident now, and the most that have been since the last
    /// call to this; none if the kernel does not say.
    pub fn resident_bytes(&self) -> Option<[u64; 2]> {
        let folder = format!("/proc/{}", self.process.pid());
        let status = std::fs::read(format!("{folder}/status")).ok()?;
        // This starts the peak anew. Where it is refused, the peak is that of the worker's life.
        let _ = std::fs::write(format!("{folder}/clear_refs"), "5");
        let status = String::from_utf8_lossy(&status);
        Some([status_bytes(&status, "VmRSS:")?, status_bytes(&status, "VmHWM:")?])
    }
}

/// A size in `/proc/PID/status`, where `kB` stands for 1024 bytes.
fn status_bytes(status: &str, label: &str) -> Option<u64> {
    let value = status.lines().find_map(|line| line.strip_prefix(label))?;
    Some(value.strip_suffix("kB")?.trim().parse::<u64>().ok()? << 10)
}

#[cfg(test)]
mod tests {
    use super::status_bytes;

    #[test]
    fn a_size_is_read_from_its_own_line_of_the_status() {
        let status = "Name:\tVmRSS: 7 kB\nVmHWM:\t    2048 kB\nVmRSS:\t      12 kB\n";
        assert_eq!(status_bytes(status, "VmRSS:"), Some(12 << 10));
        assert_eq!(status_bytes(status, "VmHWM:"), Some(2 << 20));
        assert_eq!(status_bytes(status, "VmSwap:"), None);
        let own = std::fs::read_to_string("/proc/self/status").unwrap();
        assert!(status_bytes(&own, "VmRSS:").unwrap() > 0);
    }
}
