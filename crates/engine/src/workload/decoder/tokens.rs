//! The tokens that a decoder is forced through, and the logits that the user expects of them.

use std::path::PathBuf;

use etalon_onnx::{Data, Room, read_array, shape_text};

use crate::Error;
use crate::config::model::{Named, Request};
use crate::random::Stream;

/// One sequence for all files and phases: the user's ids, and then seeded ones.
pub(super) struct Tokens {
    pub(super) given: Vec<usize>,
    /// The smallest of the files'.
    vocabulary: usize,
    /// The file of `--expect`, and the logits after the last given id.
    pub(super) expected: Option<(String, Vec<f32>)>,
    /// Those of `--input` and `--expect`.
    pub(super) files: Vec<PathBuf>,
}

/// The one array that a flag may name. transformers has the second name for it.
fn only(
    flag: &str,
    given: &[Named<PathBuf>],
    names: [&str; 2],
    room: Room,
) -> Result<Option<(PathBuf, Data)>, Error> {
    let find = |name: &str| {
        names.iter().any(|own| own.eq_ignore_ascii_case(name)).then(|| names[0].to_owned())
    };
    let files = given.iter().map(|one| one.resolve(flag, find, &[names[0].to_owned()]));
    match &files.collect::<Result<Vec<_>, _>>()?[..] {
        [] => Ok(None),
        [(_, file)] => Ok(Some((file.clone(), read_array(file, room)?))),
        _ => Err(Error::at(flag, format!("`{}` is given twice", names[0]))),
    }
}

fn ids(data: &Data, vocabulary: usize) -> Result<Vec<usize>, String> {
    if data.count() == 0 || data.shape().iter().filter(|&&size| size > 1).count() > 1 {
        let shape = shape_text(data.shape());
        return Err(format!("its shape is {shape}, but the tokens are one list of ids"));
    }
    let id = |(at, value): (usize, f64)| match value.fract() == 0.0
        && (0.0..vocabulary as f64).contains(&value)
    {
        true => Ok(value as usize),
        false => Err(format!(
            "token {at} is {value}, but the model's ids are from 0 to {}",
            vocabulary - 1
        )),
    };
    data.values().into_iter().enumerate().map(id).collect()
}

/// Of the last token, from an array that may have those of all.
fn last_logits(data: &Data, tokens: usize, vocabulary: usize) -> Result<Vec<f32>, String> {
    let rows = data.count() / vocabulary;
    if data.shape().last() != Some(&vocabulary) || rows != 1 && rows != tokens {
        let shape = shape_text(data.shape());
        return Err(format!("its shape is {shape}, but the last token has {vocabulary} logits"));
    }
    Ok(data.values()[(rows - 1) * vocabulary..].iter().map(|&value| value as f32).collect())
}

impl Tokens {
    pub(super) fn new(
        request: &Request,
        vocabularies: &[usize],
        room: Room,
    ) -> Result<Tokens, Error> {
        let vocabulary = vocabularies.iter().copied().min().expect("a file");
        let mut tokens =
            Tokens { given: Vec::new(), vocabulary, expected: None, files: Vec::new() };
        if let Some((file, data)) =
            only("--input", &request.feeds.files, ["tokens", "input_ids"], room)?
        {
            tokens.given = ids(&data, vocabulary)
                .map_err(|why| Error::at(&file.display().to_string(), why))?;
            tokens.files.push(file);
        }
        if let Some((file, data)) = only("--expect", &request.expected, ["logits"; 2], room)? {
            if tokens.given.is_empty() {
                return Err(Error::at(
                    "--expect",
                    "give the prompt that they are of, as --input tokens=FILE.npy",
                ));
            }
            if vocabularies.iter().any(|&own| own != vocabulary) {
                return Err(Error::at(
                    "--expect",
                    "the models' vocabularies differ, so it cannot be of them all",
                ));
            }
            let name = file.display().to_string();
            let logits = last_logits(&data, tokens.given.len(), vocabulary)
                .map_err(|why| Error::at(&name, why))?;
            tokens.expected = Some((name, logits));
            tokens.files.push(file);
        }
        Ok(tokens)
    }

    /// The position whose logits the user expects.
    pub(super) fn expected_at(&self) -> Option<usize> {
        self.expected.as_ref().map(|_| self.given.len() - 1)
    }

    /// The first so many.
    pub(super) fn first(&self, count: usize, stream: Stream) -> Vec<usize> {
        let mut all = self.drawn(count, stream);
        all.iter_mut().zip(&self.given).for_each(|(own, given)| *own = *given);
        all
    }

    /// So many that owe nothing to the user's.
    pub(super) fn drawn(&self, count: usize, stream: Stream) -> Vec<usize> {
        (0..count).map(|position| stream.below(position, self.vocabulary)).collect()
    }

    /// Where they come from, in words.
    pub(super) fn source(&self) -> String {
        match self.files.first() {
            Some(file) => format!("{} from {}, and then seeded", self.given.len(), file.display()),
            None => "seeded".to_owned(),
        }
    }

    /// Differs where the user's ids do. Expected logits are no input, and change no time.
    pub(super) fn hash(&self) -> Option<String> {
        let all = format!("{:?}", self.given);
        (!self.given.is_empty()).then(|| blake3::hash(all.as_bytes()).to_hex()[..8].to_owned())
    }
}
