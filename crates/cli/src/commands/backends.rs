use std::io::Write;
use std::path::Path;

use etalon_host::{Catalog, Launcher, Source};
use serde::Serialize;
use serde_json::json;

use crate::args::{BackendsArgs, Format};
use crate::terminal;

/// A backend, or a file that yields none.
#[derive(Default, Serialize)]
struct Row {
    name: String,
    /// None for a built-in backend.
    file: Option<String>,
    available: bool,
    reason: Option<String>,
    devices: Vec<Device>,
    version: Option<String>,
    about: Option<String>,
}

#[derive(Serialize)]
struct Device {
    index: usize,
    name: String,
    kind: String,
    memory_bytes: Option<u64>,
}

pub fn backends(launcher: &Launcher, args: &BackendsArgs) -> anyhow::Result<()> {
    let folders = args.plugins.folders(launcher);
    let catalog = Catalog::discover(launcher, &folders);
    catalog.hint().inspect(|hint| terminal::say("note", hint));
    let rows = rows(launcher, catalog);
    let folders: Vec<_> = folders.iter().map(|folder| folder.display().to_string()).collect();
    if args.output.format == Format::Json {
        return Ok(terminal::print_json(&json!({"backends": rows, "folders": folders}))?);
    }
    let lines = rows.into_iter().map(|row| {
        let devices =
            row.devices.iter().map(|d| format!("device {}: {} ({})", d.index, d.name, d.kind));
        let file = format!("from {}", row.file.as_deref().unwrap_or("the binary itself"));
        let details: Vec<_> =
            row.about.into_iter().chain(row.reason).chain(devices).chain([file]).collect();
        vec![
            row.name,
            if row.available { "ready" } else { "unusable" }.to_owned(),
            details.join("\n"),
        ]
    });
    let table = terminal::table(&["backend", "state", "details"], lines);
    let searched = terminal::table(
        &["Plugin folders, first wins:"],
        folders.into_iter().map(|folder| vec![folder]),
    );
    Ok(terminal::print(|out| writeln!(out, "{table}\n\n{searched}"))?)
}

fn rows(launcher: &Launcher, catalog: Catalog) -> Vec<Row> {
    let shown = |file: &Path| Some(file.display().to_string());
    let mut rows = Vec::new();
    for (devices, offer) in launcher.devices(&catalog.offers).into_iter().zip(catalog.offers) {
        let listed = devices.iter().flatten().enumerate().map(|(index, device)| Device {
            index,
            name: device.name.clone(),
            kind: device.kind.to_string(),
            memory_bytes: Some(device.memory_bytes).filter(|&bytes| bytes > 0),
        });
        rows.push(Row {
            name: offer.description.name,
            file: if let Source::File(file) = &offer.source { shown(file) } else { None },
            available: devices.is_ok(),
            devices: listed.collect(),
            reason: devices.err(),
            version: Some(offer.description.version),
            about: Some(offer.description.about),
        });
    }
    rows.sort_by_key(|row| !row.available);
    rows.extend(catalog.rejected.into_iter().map(|rejected| Row {
        name:
            rejected.name.unwrap_or_else(|| {
                rejected.file.file_name().unwrap_or_default().display().to_string()
            }),
        file: shown(&rejected.file),
        reason: Some(rejected.reason),
        ..Row::default()
    }));
    rows
}
