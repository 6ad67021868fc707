//! The inputs of a model: from files, from flags, or generated to fit what it declares.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use etalon_onnx::{
    Data, Declared, Dimension, Element, Graph, Model, Room, SMALL_INPUT, shape_text,
};
use etalon_ops::{join, suggestion};

use super::arrays;
use crate::Error;
use crate::config::model::{Feeds, Named};
use crate::config::shell;
use crate::random::Stream;
use crate::verify::signed;

/// The run keeps about so many copies of an input, counting those in f64 as two.
const COPIES: usize = 8;

/// No model in use has a tensor with more.
const MOST_AXES: usize = 8;

pub(super) struct Input {
    pub(super) name: String,
    pub(super) data: Data,
    pub(super) source: String,
    pub(super) file: Option<PathBuf>,
    pub(super) is_generated: bool,
    /// Whether the model takes the same values in another order too.
    may_be_shuffled: bool,
}

impl Input {
    /// Other values for it, where some are sure to suit the model as well.
    pub(super) fn other(&self) -> Data {
        self.data.rotated(usize::from(self.may_be_shuffled && self.data.count() > SMALL_INPUT))
    }

    /// Whether it may be timed in any order. That needs less than a check does: only no list of sizes or axes.
    pub(super) fn may_be_renewed(&self) -> bool {
        self.may_be_shuffled && self.data.count() > MOST_AXES
    }
}

/// The inputs of a run's first file, by name, for its variants.
pub(super) type SharedInputs = Vec<(String, Data)>;

/// Gives each generated input the values of the shared one that has its name, or else its place. Says whether all
/// inputs then have those.
pub(super) fn share(inputs: &mut [Input], shared: &SharedInputs, graph: &Graph) -> bool {
    let is_by_name = inputs.iter().all(|input| shared.iter().any(|own| own.0 == input.name));
    let mut all = !shared.is_empty();
    for (at, input) in inputs.iter_mut().enumerate() {
        let other =
            if is_by_name { shared.iter().find(|own| own.0 == input.name) } else { shared.get(at) };
        let (element, limit) = (input.data.element(), graph.index_limit(&input.name));
        let suits = |data: &&Data| {
            data.shape() == input.data.shape()
                && data.element().is_float() == element.is_float()
                && limit.is_none_or(|limit| data.values().iter().all(|&index| index < limit as f64))
        };
        match other.map(|own| &own.1).filter(suits).and_then(|data| stored_as(element, data).ok()) {
            Some(data) if input.is_generated => input.data = data,
            other => all &= other.is_some(),
        }
    }
    all
}

/// Whether a model's inputs have the dimension that a user has typed.
pub(super) fn is_dimension(model: &Model, typed: &str) -> bool {
    let inputs = model.cut(&Default::default()).map(|graph| graph.inputs).unwrap_or_default();
    let mut axes = inputs.iter().flat_map(|input| input.shape.iter().flatten());
    axes.any(|axis| matches!(axis, Dimension::Named(name) if name.trim().eq_ignore_ascii_case(typed.trim())))
}

/// What the flags say of one input.
#[derive(Default)]
struct Given {
    shape: Option<Vec<usize>>,
    element: Option<Element>,
    values: Option<Vec<f64>>,
    file: Option<(String, Data)>,
}

/// Cuts a flag's text into one part for each input. An empty part says nothing.
fn parts<T>(
    flag: &str,
    text: &Option<String>,
    separator: char,
    names: &[String],
    read: impl Fn(&str) -> Result<T, String>,
) -> Result<Vec<(String, T)>, Error> {
    let Some(text) = text.as_ref().filter(|text| !text.trim().is_empty()) else {
        return Ok(Vec::new());
    };
    let parts: Vec<_> = text.split(separator).map(str::trim).collect();
    if parts.len() != names.len() {
        let why = format!(
            "it has {} parts between `{separator}`, but needs one for each of: {}",
            parts.len(),
            names.join(", ")
        );
        return Err(Error::at(flag, why));
    }
    let given = names.iter().zip(parts).filter(|(_, part)| !part.is_empty());
    given
        .map(|(name, part)| Ok((name.clone(), read(part).map_err(|why| Error::at(flag, why))?)))
        .collect()
}

fn numbers<T: std::str::FromStr>(
    text: &str,
    separators: &[char],
    what: &str,
) -> Result<Vec<T>, String> {
    let number =
        |word: &str| word.trim().parse().map_err(|_| format!("`{}` is not {what}", word.trim()));
    text.split(separators).map(number).collect()
}

impl Feeds {
    fn given(
        &self,
        model: &Model,
        graph: &Graph,
        room: Room,
    ) -> Result<BTreeMap<String, Given>, Error> {
        let own: Vec<String> = graph.inputs.iter().map(|input| input.name.clone()).collect();
        let layers = self.layers.iter().map(|name| model.tensor(name.trim()));
        let layers =
            if self.layers.is_empty() { own.clone() } else { layers.collect::<Result<_, _>>()? };
        let mut all: BTreeMap<String, Given> = BTreeMap::new();
        let shape = |text: &str| match text {
            "scalar" => Ok(Vec::new()),
            _ => numbers(text, &[',', 'x', 'X'], "a size; write a shape as 1,3,224,224"),
        };
        for (name, shape) in parts("--input-shape", &self.shapes, ':', &layers, shape)? {
            all.entry(name).or_default().shape = Some(shape);
        }
        for (name, element) in parts("--input-type", &self.types, ',', &layers, str::parse)? {
            all.entry(name).or_default().element = Some(element);
        }
        let values = |text: &str| numbers(text, &[','], "a number");
        for (name, values) in parts("--input-values", &self.values, ':', &layers, values)? {
            all.entry(name).or_default().values = Some(values);
        }
        for (name, file, data) in arrays::read("--input", &self.files, (model, &own), room)? {
            let read = (file.display().to_string(), data);
            let given = all.entry(name.clone()).or_default();
            if given.file.replace(read).is_some() || given.values.is_some() {
                return Err(Error::at("--input", format!("`{name}` is given its values twice")));
            }
        }
        Ok(all)
    }

    /// The size of each named dimension: from `--dim`, or from the shape of an input that has it.
    fn sizes(
        &self,
        graph: &Graph,
        given: &BTreeMap<String, Given>,
    ) -> Result<BTreeMap<String, usize>, Error> {
        let declared = graph.inputs.iter().flat_map(|input| input.shape.iter().flatten());
        let names: BTreeSet<&str> = declared
            .filter_map(|axis| if let Dimension::Named(name) = axis { Some(&**name) } else { None })
            .collect();
        let mut sizes = BTreeMap::new();
        let mut set =
            |name: &str, size: usize, place: &str| match sizes.insert(name.to_owned(), size) {
                Some(other) if other != size => {
                    Err(Error::at(place, format!("{name} is {size} here, but {other} elsewhere")))
                }
                _ => Ok(()),
            };
        for Named { name, value } in &self.dimensions {
            let typed =
                name.as_deref().ok_or_else(|| Error::at("--dim", "write it as NAME=SIZE"))?.trim();
            let name = names
                .get(typed)
                .or_else(|| names.iter().find(|name| name.trim().eq_ignore_ascii_case(typed)));
            let name = name.ok_or_else(|| {
                let known = if names.is_empty() { "none".to_owned() } else { join(&names, ", ") };
                let hint = suggestion(typed, names.iter().copied());
                Error::at(
                    "--dim",
                    format!("the inputs have no dimension `{typed}` (they have {known}){hint}"),
                )
            })?;
            set(name, *value, "--dim")?;
        }
        for input in &graph.inputs {
            let Some((shape, place)) = given.get(&input.name).and_then(Given::shape) else {
                continue;
            };
            let Some(axes) = &input.shape else { continue };
            let fits = |(axis, size): (&Dimension, &usize)| !matches!(axis, Dimension::Fixed(own) if own != size);
            if axes.len() != shape.len() || !axes.iter().zip(shape).all(fits) {
                let why = format!(
                    "its shape is {}, but the model's `{}` is {}",
                    shape_text(shape),
                    input.name,
                    axes_text(axes)
                );
                return Err(Error::at(place, why));
            }
            for (axis, &size) in axes.iter().zip(shape) {
                if let Dimension::Named(name) = axis {
                    set(name, size, place)?;
                }
            }
        }
        let missing: Vec<&str> =
            names.into_iter().filter(|name| !sizes.contains_key(*name)).collect();
        if missing.is_empty() {
            return Ok(sizes);
        }
        let flags: Vec<_> =
            missing.iter().map(|name| shell::flag("--dim", &format!("{name}=N"))).collect();
        Err(Error::input(format!(
            "the model leaves the size of {} open; add {}",
            missing.join(" and "),
            flags.join(" ")
        )))
    }

    /// One input for each of the graph's, and the sizes of the named dimensions.
    pub(super) fn inputs(
        &self,
        model: &Model,
        graph: &Graph,
        room: Room,
        stream: Stream,
    ) -> Result<(Vec<Input>, BTreeMap<String, usize>), Error> {
        let mut given = self.given(model, graph, room)?;
        let sizes = self.sizes(graph, &given)?;
        let input = |declared: &Declared| {
            let own = given.remove(&declared.name).unwrap_or_default();
            let (element, shape) = (own.element(declared)?, own.settled_shape(declared, &sizes)?);
            room.count(
                &format!("the input `{}`", declared.name),
                &shape,
                COPIES * element.size().unwrap_or(1),
            )?;
            let stream = stream.branch(etalon_ops::hash(&declared.name).cast_unsigned());
            let is_generated = own.file.is_none() && own.values.is_none();
            let may_be_shuffled = element.is_float() || is_generated;
            let file = own.file.as_ref().map(|(file, _)| file.into());
            let (data, source) = match own {
                Given { file: Some((file, data)), .. } => {
                    (stored_as(element, &data).map_err(|why| Error::at(&file, why))?, file)
                }
                Given { values: Some(values), .. } => (
                    padded(element, &shape, &values)
                        .map_err(|why| Error::at("--input-values", why))?,
                    "--input-values".to_owned(),
                ),
                _ => generated(element, &shape, graph.index_limit(&declared.name), stream),
            };
            Ok(Input {
                name: declared.name.clone(),
                data,
                source,
                file,
                is_generated,
                may_be_shuffled,
            })
        };
        Ok((graph.inputs.iter().map(input).collect::<Result<_, Error>>()?, sizes))
    }
}

fn axes_text(axes: &[Dimension]) -> String {
    let text = |axis: &Dimension| match axis {
        Dimension::Fixed(size) => size.to_string(),
        Dimension::Named(name) => name.clone(),
        Dimension::Unknown => "?".to_owned(),
    };
    format!("[{}]", Vec::from_iter(axes.iter().map(text)).join(", "))
}

impl Given {
    /// With the place that it comes from.
    fn shape(&self) -> Option<(&[usize], &str)> {
        let of_file = self.file.as_ref().map(|(file, data)| (data.shape(), &**file));
        of_file.or(self.shape.as_deref().map(|shape| (shape, "--input-shape")))
    }

    fn settled_shape(
        &self,
        Declared { name, shape, .. }: &Declared,
        sizes: &BTreeMap<String, usize>,
    ) -> Result<Vec<usize>, Error> {
        if let Some((shape, place)) = self.shape() {
            return match self.shape.as_ref().filter(|typed| *typed != shape) {
                Some(typed) => Err(Error::at(
                    place,
                    format!(
                        "its shape is {}, but --input-shape says {}",
                        shape_text(shape),
                        shape_text(typed)
                    ),
                )),
                None => Ok(shape.to_vec()),
            };
        }
        let size = |axis: &Dimension| match axis {
            Dimension::Fixed(size) => Some(*size),
            Dimension::Named(name) => sizes.get(name).copied(),
            Dimension::Unknown => None,
        };
        shape.as_ref().and_then(|axes| axes.iter().map(size).collect()).ok_or_else(|| {
            let known = shape.as_ref().map(|axes| format!(" beyond {}", axes_text(axes))).unwrap_or_default();
            Error::input(format!("the model does not give the shape of `{name}`{known}; add {} --input-shape N,N,...", shell::flag("--input-layer", name)))
        })
    }

    fn element(
        &self,
        Declared { name, element, is_tensor, .. }: &Declared,
    ) -> Result<Element, Error> {
        let of_file = self.file.as_ref().map(|(_, data)| data.element());
        match (*element, self.element) {
            _ if !is_tensor => Err(Error::input(format!(
                "the input `{name}` is no tensor, and only tensors can be fed"
            ))),
            (Some(own), _) if own.size().is_none() => {
                Err(Error::input(format!("the input `{name}` is of {own}, which cannot be fed")))
            }
            (Some(own), Some(typed)) if own != typed => Err(Error::at(
                "--input-type",
                format!("the model's `{name}` is {own}, not {typed}"),
            )),
            // The last is benchmark_model's default.
            (own, typed) => Ok(own.or(typed).or(of_file).unwrap_or(Element::F32)),
        }
    }
}

/// NumPy saves f64 and i64 unless it is told otherwise, so only a change of value is refused.
fn stored_as(element: Element, data: &Data) -> Result<Data, String> {
    let converted = data.converted(element);
    let is_lost = |(was, is): &(f64, f64)| {
        if element.is_float() { was.is_finite() && !is.is_finite() } else { was != is }
    };
    match data.values().into_iter().zip(converted.values()).find(is_lost) {
        Some((value, _)) => Err(format!("it holds {value:?}, but the input is of {element}")),
        None => Ok(converted),
    }
}

fn padded(element: Element, shape: &[usize], values: &[f64]) -> Result<Data, String> {
    if values.len() > shape.iter().product() {
        return Err(format!(
            "{} values are too many for a shape of {}",
            values.len(),
            shape_text(shape)
        ));
    }
    stored_as(
        element,
        &Data::from_fn(Element::F64, shape, |at| values.get(at).copied().unwrap_or(0.0)),
    )
}

/// With words for how. `limit` is the length of the table that the input indexes.
fn generated(
    element: Element,
    shape: &[usize],
    limit: Option<usize>,
    stream: Stream,
) -> (Data, String) {
    let most = match element {
        Element::BOOL => 2,
        Element::I8 => 1 << 7,
        Element::U8 => 1 << 8,
        Element::I16 | Element::U16 => 1 << 15,
        Element::F16 | Element::BF16 => 1 << 8,
        _ => 1 << 24,
    };
    // Bytes that index nothing are pixels. Other integers are masks, lengths and their kin.
    match limit.or((element == Element::U8).then_some(most)).map(|limit| limit.clamp(1, most)) {
        Some(limit) => (
            Data::from_fn(element, shape, |at| stream.below(at, limit) as f64),
            format!("random from 0 to {}", limit - 1),
        ),
        None if element.is_float() => (
            Data::from_fn(element, shape, |at| signed(stream.bits(at as u64), 0.0)),
            "random from -1 to 1".to_owned(),
        ),
        None => (Data::from_fn(element, shape, |_| 1.0), "ones".to_owned()),
    }
}
