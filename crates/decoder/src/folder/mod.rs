//! A decoder as Hugging Face's transformers saves it. What `config.json` leaves out has that library's default.

mod files;
mod settings;

use std::path::Path;

use crate::config::Config;
use crate::tensors::Tensors;

pub(crate) const EMBEDDINGS: &str = "model.embed_tokens.weight";

/// Lists the folder's tensors. Also says whether the embeddings may stand in for the last layer's weights.
pub(crate) fn open(folder: &Path, tensors: &mut Tensors) -> Result<(Config, bool), String> {
    let settings = files::read_json(folder, "config.json", tensors)?;
    let found = settings::configure(&settings).map_err(|why| format!("config.json: {why}"))?;
    files::list(folder, tensors).map(|()| found)
}
