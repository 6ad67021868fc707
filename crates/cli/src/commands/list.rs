use std::io::Write;

use etalon_engine::{Selected, Selection, Suite};
use serde_json::{Value, json};

use crate::args::{Format, ListArgs};
use crate::terminal;

pub fn list(args: &ListArgs) -> anyhow::Result<()> {
    let selection = args.cases.selection();
    if selection != Selection::default() {
        let cases = selection.cases()?;
        return Ok(match args.output.format {
            Format::Json => terminal::print_json(&json!({"cases": as_json(&cases)})),
            Format::Table => terminal::print(|out| write_cases(&cases, "", out)),
        }?);
    }
    let cases = |suite: &Suite| {
        Selection { suite: Some(suite.name.to_owned()), ..Selection::default() }.cases()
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
                write_cases(cases, "  ", out)
            })
        }),
    }?)
}

fn as_json(cases: &[Selected]) -> Value {
    cases.iter().map(|case| json!({"case": case.id, "name": case.name})).collect()
}

/// A line for each case, never wrapped, so that ids can be copied and piped.
fn write_cases(cases: &[Selected], indent: &str, out: &mut impl Write) -> std::io::Result<()> {
    let name = |case: &Selected| {
        case.name.as_ref().map(|name| etalon_report::printable(name) + "  ").unwrap_or_default()
    };
    let width =
        cases.iter().map(|case| name(case).chars().count()).max().unwrap_or_default().min(40);
    cases.iter().try_for_each(|case| writeln!(out, "{indent}{:width$}{}", name(case), case.id))
}
