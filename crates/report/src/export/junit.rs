//! JUnit's XML: a test suite for each backend, and a test case for each result.

use std::io::{self, Write};

use etalon_results::{Record, Run, Status, Verdict, read_records};
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use crate::Source;
use crate::notes::failure;
use crate::table::labels;
use crate::text::printable_lines as text;

/// A gate's verdict, where that fails a result whose status does not.
fn verdict(record: &Record) -> Option<Verdict> {
    record
        .gate
        .as_ref()
        .map(|gate| gate.verdict)
        .filter(|verdict| matches!(verdict, Verdict::Lost | Verdict::Slower))
}

/// The element that says why a result did not pass.
fn element(record: &Record) -> Option<&'static str> {
    match record.status {
        _ if verdict(record).is_some() => Some("failure"),
        Status::Ok => None,
        Status::Unchecked | Status::Unsupported => Some("skipped"),
        Status::Wrong => Some("failure"),
        Status::Crashed | Status::Timeout | Status::Error => Some("error"),
    }
}

/// Writes stored runs. Whatever kept them from testing all that they should is an error of its own,
/// so that a reader of the file alone never sees green. `unmet` adds to those.
pub fn write_junit(sources: &[Source], unmet: &[String], out: &mut impl Write) -> io::Result<()> {
    let named = |source: &Source, text: &str| match sources.len() {
        1 => text.to_owned(),
        _ => format!("{text} ({})", source.name()),
    };
    let gap = |reason: String| Record {
        case: reason.clone(),
        op: "run".into(),
        reason: Some(reason),
        ..Record::default()
    };
    let gaps =
        sources.iter().flat_map(|source| source.gaps().into_iter().map(|gap| named(source, &gap)));
    let gaps = Vec::from_iter(gaps.chain(unmet.iter().cloned()).map(gap));

    let mut xml = Writer::new_with_indent(&mut *out, ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let suites = |xml: &mut Writer<_>| {
        for source in sources {
            for label in labels(&source.run) {
                suite(xml, &source.run, &named(source, label), || {
                    let all = read_records(&source.folder).map_err(io::Error::other)?;
                    let own = all.filter(move |record| {
                        !record.as_ref().is_ok_and(|record| record.backend != label)
                    });
                    Ok(own.map(|record| record.map_err(io::Error::other)))
                })?;
            }
        }
        if gaps.is_empty() {
            return Ok(());
        }
        suite(xml, &Run::default(), "etalon", || Ok(gaps.iter().cloned().map(Ok)))
    };
    xml.create_element("testsuites")
        .with_attribute(("name", "etalon"))
        .write_inner_content(suites)?;
    writeln!(out)
}

/// `records` is called twice, since the counts come before the cases.
fn suite<W: Write, I: Iterator<Item = io::Result<Record>>>(
    xml: &mut Writer<W>,
    run: &Run,
    name: &str,
    records: impl Fn() -> io::Result<I>,
) -> io::Result<()> {
    let elements =
        records()?.map(|record| Ok(element(&record?))).collect::<io::Result<Vec<_>>>()?;
    let count =
        |name| elements.iter().filter(|element| **element == Some(name)).count().to_string();
    let attributes = [
        ("name", text(name)),
        ("tests", elements.len().to_string()),
        ("failures", count("failure")),
        ("errors", count("error")),
        ("skipped", count("skipped")),
    ];
    let attributes = attributes.iter().map(|(key, value)| (*key, value.as_str()));
    let cases =
        |xml: &mut Writer<W>| records()?.try_for_each(|record| case(xml, run, name, &record?));
    xml.create_element("testsuite").with_attributes(attributes).write_inner_content(cases).map(drop)
}

fn case<W: Write>(xml: &mut Writer<W>, run: &Run, suite: &str, record: &Record) -> io::Result<()> {
    // Readers tell test cases apart by name alone.
    let threads = if run.threads.len() > 1 {
        format!(" threads={}", record.threads_requested)
    } else {
        String::new()
    };
    let (class, name) = (text(&format!("{suite}.{}", record.op)), text(&record.case) + &threads);
    let case =
        xml.create_element("testcase").with_attributes([("classname", &*class), ("name", &*name)]);
    let Some(element) = element(record) else { return case.write_empty().map(drop) };
    let reason = verdict(record).map(Verdict::word).or(record.reason.clone()).unwrap_or_default();
    let message = text(reason.lines().next().unwrap_or_default());
    case.write_inner_content(|xml| {
        let why = xml.create_element(element).with_attribute(("message", &*message));
        if record.status.is_failure() {
            let details = text(&failure(record, 100));
            why.with_attribute(("type", record.status.word()))
                .write_text_content(BytesText::new(&details))
                .map(drop)
        } else {
            why.write_empty().map(drop)
        }
    })
    .map(drop)
}
