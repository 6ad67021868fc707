//! Correlations with too few filters to fill a vector, such as a network's last or the gradient of its
//! first. Each tap of each filter is taken as a filter of its own, and their outputs are then added, shifted.

use etalon_ops::layers::Window;
use etalon_ops::recipe::{Correlation, Function, Map, Place, Recipe, Slide, Stage, Strided};

use crate::fast::stages::window::taps_of;

const MOST_FILTERS: usize = 4;
/// With fewer taps, the added passes cost what they save.
const FEWEST_TAPS: usize = 9;

/// Puts such stages in the place of each correlation that gains by it.
pub fn rewrite(recipe: &mut Recipe) {
    for stage in std::mem::take(&mut recipe.stages) {
        match stage {
            Stage::Correlation(correlation) if suits(&correlation) => by_taps(recipe, *correlation),
            other => recipe.stages.push(other),
        }
    }
}

/// The outputs of the taps may take a few times the memory of the image.
fn suits(Correlation { image, filter, z, slides, .. }: &Correlation) -> bool {
    let (filters, channels, taps) = (z.shape[2], image.shape[2], filter.shape[3] * filter.shape[4]);
    let is_dense = slides.iter().all(|slide| slide.stride == 1)
        && 2 * z.shape[3] * z.shape[4] >= image.shape[3] * image.shape[4];
    filters <= MOST_FILTERS
        && taps >= FEWEST_TAPS
        && filters * taps <= 4 * channels
        && channels >= 16
        && is_dense
        && image.count() > 0
}

fn by_taps(recipe: &mut Recipe, correlation: Correlation) {
    let Correlation { image, filter, z, slides, .. } = &correlation;
    let &[groups, filters, channels, height, width] = &filter.shape[..] else {
        unreachable!("five axes")
    };
    let mut temporary = |shape: &[usize]| {
        let strides = (0..shape.len())
            .map(|axis| shape[axis + 1..].iter().product::<usize>() as isize)
            .collect();
        recipe.temporaries.push(shape.iter().product());
        let place = Place::Temporary(recipe.temporaries.len() - 1);
        Strided {
            place,
            dtype: recipe.dtype,
            shape: shape.to_vec(),
            strides,
            offset: 0,
            is_constant: false,
        }
    };
    let (weights, sums) =
        (temporary(&[groups, height, width, filters, channels]), temporary(&z.shape));
    let all = height * width * filters;
    let outputs = temporary(&[groups, z.shape[1], all, image.shape[3], image.shape[4]]);
    let map = |function, inputs: &[&Strided], z: &Strided| {
        Stage::Map(Map {
            function,
            inputs: inputs.iter().copied().cloned().collect(),
            scalars: [0.0; 3],
            z: z.clone(),
        })
    };
    let points = Strided {
        shape: vec![groups, all, channels, 1, 1],
        strides: vec![weights.strides[0], channels as isize, 1, 0, 0],
        ..weights.clone()
    };
    let products =
        Correlation::bare(image.clone(), points, outputs.clone(), [Window::POINT.into(); 2]);
    recipe.stages.extend([
        map(Function::Copy, &[&filter.permuted(&[0, 3, 4, 1, 2])], &weights),
        Stage::Correlation(Box::new(products)),
        map(Function::Copy, &[], &sums),
    ]);
    for (number, tap) in
        (0..height).flat_map(|row| (0..width).map(move |column| [row, column])).enumerate()
    {
        let (mut from, mut to) = (outputs.part(2, number * filters, 1, filters), sums.clone());
        for (axis, slide, tap) in [(3, slides[0], tap[0]), (4, slides[1], tap[1])] {
            // The outputs whose tap is inside, found as the taps of one output are.
            let along = Slide { stride: slide.dilation, dilation: 1, ..slide };
            let reached = taps_of(along, tap, z.shape[axis], image.shape[axis]);
            let first =
                reached.start.wrapping_add_signed(slide.start + tap as isize * slide.dilation);
            (from, to) = (
                from.part(axis, first, 1, reached.len()),
                to.part(axis, reached.start, 1, reached.len()),
            );
        }
        recipe.stages.extend((to.count() > 0).then(|| map(Function::Add, &[&to, &from], &to)));
    }
    recipe.stages.push(map(Function::Copy, &[&sums], z));
    recipe.stages.extend(correlation.finishing().into_iter().map(Stage::Map));
}
