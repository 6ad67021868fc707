//! Array ops in f16 and bf16, which read and write their operands as they are and compute in f32.

use etalon_core::{Dtype, Flags, Operand, Step};
use etalon_ops::recipe::{Function, Map, Place, Recipe, Stage, Strided};
use etalon_ops::widening;

/// The recipe of a step, with views in the operands' own dtypes. None unless its stages are maps, folds and searches.
pub fn recipe(step: &Step) -> Option<Recipe> {
    let operands = step.operands();
    let suits = |own: &Operand| {
        let is_ambiguous =
            operands.iter().any(|other| other.buffer == own.buffer && other.dtype != own.dtype);
        (own.dtype.is_half_precision() || !own.dtype.is_low_precision())
            && own.dtype != Dtype::F64
            && !is_ambiguous
    };
    if !operands.iter().all(suits) {
        return None;
    }
    let widened =
        operands.iter().map(|own| Operand { dtype: own.dtype.accumulator(), ..own.clone() });
    let read = |wide: &Step| Recipe::read(wide)?.ok_or_else(|| wide.unsupported());
    let mut recipe = widening::prepare(step, widened.collect(), read).ok()?;
    if recipe.stages.iter_mut().any(|stage| views(stage).is_none()) {
        return None;
    }
    for operand in operands.iter().filter(|own| own.dtype.is_half_precision()) {
        let own = Strided::from(operand);
        if !holds_partial_results(&mut recipe, own.place) {
            for_each_view(&mut recipe, own.place, |view| view.dtype = own.dtype);
            continue;
        }
        if operand.flags.contains(Flags::READ) {
            return None;
        }
        // It is rounded once, at the end, from a temporary with the same gaps.
        let (span, place) = (operand.span(), Place::Temporary(recipe.temporaries.len()));
        recipe.temporaries.push(span.len());
        let moved = |view: &mut Strided| {
            (view.place, view.dtype, view.offset) = (place, Dtype::F32, view.offset - span.start)
        };
        for_each_view(&mut recipe, own.place, moved);
        let mut copy = own.clone();
        moved(&mut copy);
        recipe.stages.push(Stage::Map(Map {
            function: Function::Copy,
            inputs: vec![copy],
            scalars: [0.0; 3],
            z: own,
        }));
    }
    Some(recipe)
}

/// What a stage reads, and then what it writes.
fn views(stage: &mut Stage) -> Option<Vec<&mut Strided>> {
    Some(match stage {
        Stage::Map(map) => map.inputs.iter_mut().chain([&mut map.z]).collect(),
        Stage::Fold(fold) => {
            [&mut fold.x].into_iter().chain(&mut fold.y).chain([&mut fold.z]).collect()
        }
        Stage::Search { x, extremes, z, .. } => vec![x, extremes, z],
        _ => return None,
    })
}

fn for_each_view(recipe: &mut Recipe, place: Place, change: impl Fn(&mut Strided)) {
    recipe
        .stages
        .iter_mut()
        .filter_map(views)
        .flatten()
        .filter(|view| view.place == place)
        .for_each(change);
}

/// Whether a fold writes to a place, or a stage reads what an earlier one wrote there.
fn holds_partial_results(recipe: &mut Recipe, place: Place) -> bool {
    let mut is_written = false;
    recipe.stages.iter_mut().any(|stage| {
        let is_fold = matches!(stage, Stage::Fold(_));
        let all = views(stage).unwrap_or_default();
        let Some((z, inputs)) = all.split_last() else { return false };
        let is_read_back = is_written && inputs.iter().any(|input| input.place == place);
        is_written |= z.place == place;
        is_read_back || is_fold && z.place == place
    })
}
