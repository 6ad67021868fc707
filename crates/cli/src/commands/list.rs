use std::io::Write;

use console::{Alignment, measure_text_width, pad_str};
use etalon_engine::{Selected, Selection, Suite};
use etalon_host::Launcher;
use serde_json::{Value, json};

use super::stages::registry;
use crate::args::{Format, ListArgs, USUAL_TIMEOUT};
use crate::terminal;

pub fn list(launcher: &Launcher, args: &ListArgs) -> anyhow::Result<()> {
    let (selection, files) = (args.cases.selection(), &args.cases.op_files);
    let registry = registry(launcher, files, &[], USUAL_TIMEOUT)?;
    if selection != Selection::default() || !files.is_empty() || args.cases.shard.is_some() {
        let mut cases = selection.cases_in(&registry, &mut terminal::warn)?;
        if let Some(part) = args.cases.shard {
            (cases, _) = part.select(&registry, cases)?;
        }
        return Ok(match args.output.format {
            Format::Json => terminal::print_json(&json!({"cases": as_json(&cases)})),
            Format::Table => terminal::print(|out| write_cases(&cases, "", out)),
        }?);
    }
    let cases = |suite: &Suite| {
        Selection { suite: Some(suite.name.to_owned()), ..Selection::default() }
            .cases_in(&registry, &mut terminal::warn)
    };
    let suites = Suite::ALL
        .iter()
        .map(|suite| Ok((suite, cases(suite)?)))
        .collect::<anyhow::Result<Vec<_>>>()?;
    Ok(match args.output.format {
        Format::Json => {
            let suite = |(suite, cases): &(&Suite, Vec<_>)| json!({"name": suite.name, "about": suite.about(), "cases": as_json(cases)});
            terminal::print_json(&json!({"suites": suites.iter().map(suite).collect::<Value>()}))
        }
        Format::Table => terminal::print(|out| {
            suites.iter().try_for_each(|(suite, cases)| {
                writeln!(out, "{}: {}", suite.name, suite.about())?;
                match cases.iter().any(|case| case.name.is_some()) {
                    true => write_cases(cases, "  ", out),
                    false => writeln!(
                        out,
                        "  {} cases, which `etalon list --suite {}` shows",
                        cases.len(),
                        suite.name
                    ),
                }
            })
        }),
    }?)
}

fn as_json(cases: &[Selected]) -> Value {
    let one = |Selected { id, name, weight }: &Selected| match weight {
        Some(weight) => json!({"case": id, "name": name, "count": weight.count}),
        None => json!({"case": id, "name": name}),
    };
    cases.iter().map(one).collect()
}

/// A line for each case, never wrapped, so that ids can be copied and piped.
fn write_cases(cases: &[Selected], indent: &str, out: &mut impl Write) -> std::io::Result<()> {
    let name = |case: &Selected| {
        case.name.as_ref().map(|name| etalon_report::printable(name) + "  ").unwrap_or_default()
    };
    let width =
        cases.iter().map(|case| measure_text_width(&name(case))).max().unwrap_or_default().min(40);
    cases.iter().try_for_each(|case| {
        writeln!(out, "{indent}{}{}", pad_str(&name(case), width, Alignment::Left, None), case.id)
    })
}
