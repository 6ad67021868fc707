//! Plots as SVG. Series differ in shape as well as in colour, and a backend keeps both in every plot.

mod axis;

use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use serde::Serialize;

pub(crate) use self::axis::Axis;
use crate::heat_map::HeatMap;
use crate::text::{printable, shortened};

/// About the width of a character, and the height of a line of the legend.
const CHARACTER: u32 = 7;
const LINE: u32 = 19;

// The page's style sheet knows these three and white, to recolour them in the dark.
const INK: RGBColor = RGBColor(0x33, 0x33, 0x33);
const RULE: RGBColor = RGBColor(0xE4, 0xE4, 0xE4);
const GUIDE: RGBColor = RGBColor(0x88, 0x88, 0x88);

/// The first six are Okabe and Ito's, which colour-blind readers can tell apart.
const COLOURS: [u32; 9] =
    [0x0072B2, 0xE69F00, 0x009E73, 0xCC79A7, 0x56B4E9, 0xD55E00, 0x8E6BC9, 0x9A8A2E, 0x7A8791];
const SHAPES: [&[(i32, i32)]; 5] = [
    &[(-2, -4), (2, -4), (4, -2), (4, 2), (2, 4), (-2, 4), (-4, 2), (-4, -2)],
    &[(-3, -3), (3, -3), (3, 3), (-3, 3)],
    &[(0, -5), (5, 4), (-5, 4)],
    &[(0, -5), (5, 0), (0, 5), (-5, 0)],
    &[(0, 5), (5, -4), (-5, -4)],
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;
/// From values to pixels.
type Place<'a> = &'a dyn Fn(f64, f64) -> (i32, i32);

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Size {
    /// Several fit side by side.
    Small,
    /// It takes the width of a page.
    Large,
}

impl Size {
    /// Without the legend.
    fn pixels(self) -> [u32; 2] {
        match self {
            Size::Small => [460, 270],
            Size::Large => [920, 400],
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Point {
    pub(crate) x: f64,
    pub(crate) y: f64,
    pub(crate) interval: Option<[f64; 2]>,
    pub(crate) is_hollow: bool,
}

#[derive(Debug)]
pub(crate) struct Series {
    pub(crate) label: String,
    /// Which colour and shape it has.
    pub(crate) pen: usize,
    pub(crate) points: Vec<Point>,
}

impl Series {
    fn colour(&self) -> RGBColor {
        let [_, red, green, blue] = COLOURS[self.pen % COLOURS.len()].to_be_bytes();
        RGBColor(red, green, blue)
    }

    fn mark(&self, area: &Area, (x, y): (i32, i32), is_hollow: bool) -> Drawn {
        let shape = SHAPES[self.pen % SHAPES.len()];
        let corners = shape.iter().chain(shape.first().filter(|_| is_hollow));
        let corners = Vec::from_iter(corners.map(|corner| (x + corner.0, y + corner.1)));
        match is_hollow {
            true => area.draw(&PathElement::new(corners, self.colour())),
            false => area.draw(&Polygon::new(corners, self.colour())),
        }
    }
}

/// The points of all series.
pub(crate) fn points(series: &[Series]) -> impl Iterator<Item = Point> + Clone {
    series.iter().flat_map(|series| series.points.iter().copied())
}

fn text(colour: &RGBColor, side: HPos) -> TextStyle<'_> {
    ("sans-serif", 15).into_font().color(colour).pos(Pos::new(side, VPos::Center))
}

/// Draws the axes, then `draw`, and the legend below.
fn frame(
    [x, y]: [Axis; 2],
    [width, height]: [u32; 2],
    series: &[Series],
    draw: impl Fn(&Area, Place) -> Drawn,
) -> String {
    let (mut legend, mut at) = (Vec::new(), (CHARACTER, height + LINE / 2));
    for series in series {
        let label = shortened(&printable(&series.label), 56);
        let entry = (label.chars().count() as u32 + 4) * CHARACTER;
        if at.0 + entry > width && at.0 > CHARACTER {
            at = (CHARACTER, at.1 + LINE);
        }
        legend.push((series, label, (at.0 as i32, at.1 as i32)));
        at.0 += entry;
    }
    let mut svg = String::new();
    let drawn = || -> Drawn {
        let area = SVGBackend::with_string(&mut svg, (width, at.1 + LINE)).into_drawing_area();
        area.fill(&WHITE)?;
        let (x_title, y_title) = (printable(&x.title), y.title.clone());
        let labels =
            y.longest_label() as u32 * CHARACTER + if y_title.is_empty() { 12 } else { 30 };
        let above = area.split_vertically(height).0;
        let mut chart = ChartBuilder::on(&above)
            .margin(6)
            .margin_right(16)
            .x_label_area_size(if x_title.is_empty() { 22 } else { 38 })
            .y_label_area_size(labels)
            .build_cartesian_2d(x, y)?;
        let font = ("sans-serif", 15).into_font().color(&INK);
        (chart.configure_mesh().x_desc(x_title).y_desc(y_title))
            .axis_style(GUIDE)
            .bold_line_style(RULE)
            .label_style(font.clone())
            .axis_desc_style(font)
            .draw()?;
        draw(&area, &|x, y| chart.backend_coord(&(x, y)))?;
        for (series, label, (x, y)) in legend {
            series.mark(&area, (x + 5, y), false)?;
            area.draw_text(&label, &text(&INK, HPos::Left), (x + 15, y))?;
        }
        area.present()
    };
    drawn().expect("a string takes any drawing");
    svg
}

/// Each series as points that a line joins, with their intervals.
pub(crate) fn lines(size: Size, axes: [Axis; 2], series: &[Series]) -> String {
    frame(axes, size.pixels(), series, |area, place| {
        series.iter().try_for_each(|series| {
            let path = Vec::from_iter(series.points.iter().map(|point| place(point.x, point.y)));
            area.draw(&PathElement::new(path, series.colour().stroke_width(2)))?;
            // Marks that overlap say nothing.
            series.points.iter().step_by(series.points.len().div_ceil(40).max(1)).try_for_each(
                |point| {
                    if let Some([(x, low), (_, high)]) =
                        point.interval.map(|ends| ends.map(|y| place(point.x, y)))
                    {
                        let whisker = [
                            (x - 4, low),
                            (x + 4, low),
                            (x, low),
                            (x, high),
                            (x - 4, high),
                            (x + 4, high),
                        ];
                        area.draw(&PathElement::new(whisker, series.colour()))?;
                    }
                    series.mark(area, place(point.x, point.y), point.is_hollow)
                },
            )
        })
    })
}

/// Points that no line joins, with labels above some of them.
pub(crate) fn scatter(
    size: Size,
    axes: [Axis; 2],
    series: &[Series],
    labels: &[(String, Point)],
) -> String {
    let [width, height] = size.pixels();
    frame(axes, [width, height + 50], series, |area, place| {
        let marks = points(series).map(|point| place(point.x, point.y));
        let mut taken = Vec::from_iter(marks.map(|(x, y)| (x - 5..x + 5, y)));
        for (label, point) in labels {
            let (label, (x, top)) = (shortened(&printable(label), 30), place(point.x, point.y));
            let len = (label.chars().count() as u32 * CHARACTER) as i32;
            let left = (x - len / 2).min(width as i32 - len).max(0);
            let is_free = |y: &i32| {
                !taken.iter().any(|(along, at)| {
                    along.start < left + len && left < along.end && at.abs_diff(*y) < LINE - 4
                })
            };
            // The nearest line above or below that no mark or other label is on.
            let lines = (1..).flat_map(|line| [-line, line]).map(|line| top + line * 15);
            let y = lines.filter(|y| *y > 6).find(is_free).expect("there is no end of lines");
            area.draw(&PathElement::new([(x, top), (x, y + 7 * (top - y).signum())], GUIDE))?;
            area.draw_text(&label, &text(&INK, HPos::Left), (left, y))?;
            taken.push((left..left + len, y));
        }
        series.iter().try_for_each(|series| {
            let mut points = series.points.iter();
            points.try_for_each(|point| series.mark(area, place(point.x, point.y), false))
        })
    })
}

/// Points under roofs, each of which has a label and three corners, and under the slopes of caches.
pub(crate) fn roofline(
    size: Size,
    axes: [Axis; 2],
    series: &[Series],
    roofs: &[(&str, [(f64, f64); 3])],
    slopes: &[(&str, [(f64, f64); 2])],
) -> String {
    let [width, height] = size.pixels();
    frame(axes, [width, height + 50], series, |area, place| {
        for (at, (label, ends)) in (1..).zip(slopes) {
            let path = ends.map(|(x, y)| place(x, y));
            area.draw(&PathElement::new(path, GUIDE))?;
            // Each further along its line, since two levels may have nearly one slope.
            let along = |from: i32, to: i32| from + (to - from) * at / (slopes.len() as i32 + 1);
            let (x, y) = (along(path[0].0, path[1].0), along(path[0].1, path[1].1));
            area.draw_text(label, &text(&INK, HPos::Right), (x - 2, y - 6))?;
        }
        for series in series {
            (series.points.iter()).try_for_each(|point| {
                series.mark(area, place(point.x, point.y), point.is_hollow)
            })?;
        }
        roofs.iter().try_for_each(|(label, corners)| {
            let path = corners.map(|(x, y)| place(x, y));
            area.draw(&PathElement::new(path, GUIDE.stroke_width(2)))?;
            area.draw_text(label, &text(&INK, HPos::Right), (path[2].0 - 2, path[2].1 - 7))
        })
    })
}

/// For each name, a bar of each series. A point's `y` is the position of its name.
pub(crate) fn bars(names: &[&str], x: Axis, series: &[Series]) -> String {
    let (count, thickness) = (series.len() as i32, 11);
    let height = 40 + names.len() as u32 * (count * thickness + 12) as u32;
    let y = Axis::of_names(names.iter().map(|name| shortened(&printable(name), 20)).collect());
    frame([x, y], [Size::Small.pixels()[0], height], series, |area, place| {
        for (index, series) in (0..).zip(series) {
            for point in &series.points {
                let [(start, middle), (end, _)] = [0.0, point.x].map(|x| place(x, -point.y));
                let top = middle - count * thickness / 2 + index * thickness;
                let bar = [(start, top + 1), (end.max(start + 1), top + thickness - 1)];
                area.draw(&Rectangle::new(bar, series.colour().filled()))?;
                series.mark(area, (end + 8, top + thickness / 2), false)?;
            }
        }
        Ok(())
    })
}

/// A cell for each speed-up, with its figure where that fits. The colour is full at half and at twice.
pub(crate) fn heat_map(size: Size, map: &HeatMap) -> String {
    // Not the ink, which the page would lighten in the dark.
    const ON_COLOUR: RGBColor = RGBColor(0x11, 0x11, 0x11);
    let [x, y] = map.sides.each_ref().map(|side| Axis::of_bands(&side.name, &side.values));
    frame([x, y], size.pixels(), &[], |area, place| {
        let corners = |first: [usize; 2], last: [usize; 2]| {
            [
                place(first[0] as f64 - 0.5, last[1] as f64 + 0.5),
                place(last[0] as f64 + 0.5, first[1] as f64 - 0.5),
            ]
        };
        for (&at, &speedup) in &map.cells {
            let full = if speedup > 1.0 { [0x4A, 0x9F, 0xD8] } else { [0xE8, 0x7A, 0x2E] };
            let [red, green, blue] = full.map(|full| {
                (245.0 + (f64::from(full) - 245.0) * speedup.log2().abs().min(1.0)) as u8
            });
            let cell @ [(left, top), (right, bottom)] = corners(at, at);
            area.draw(&Rectangle::new(cell, RGBColor(red, green, blue).filled()))?;
            if right - left > 5 * CHARACTER as i32 && bottom - top > 15 {
                let figure = format!("{speedup:.*}", if speedup < 9.99 { 2 } else { 0 });
                area.draw_text(
                    &figure,
                    &text(&ON_COLOUR, HPos::Center),
                    ((left + right) / 2, (top + bottom) / 2),
                )?;
            }
        }
        let [across, up] = map.worst_region();
        area.draw(&Rectangle::new(
            corners([across[0], up[0]], [across[1], up[1]]),
            ON_COLOUR.stroke_width(2),
        ))
    })
}
