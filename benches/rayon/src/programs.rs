//! Three crates that use rayon, on inputs that are made here.

use std::path::Path;
use std::{env, fs, process};

use crate::race::{Race, scatter};

pub fn run(race: &Race) {
    let colour = oxipng::ColorType::RGB {
        transparent_color: None,
    };
    let png =
        oxipng::RawImage::new(256, 256, colour, oxipng::BitDepth::Eight, pixels(256)).unwrap();
    race.time("oxipng", || {
        (png.create_optimized_png(&oxipng::Options::from_preset(3))).unwrap()
    });

    if race.has("jpeg-decoder") {
        let mut jpeg = Vec::new();
        let encoder = jpeg_encoder::Encoder::new(&mut jpeg, 85);
        (encoder.encode(&pixels(2048), 2048, 2048, jpeg_encoder::ColorType::Rgb)).unwrap();
        race.time("jpeg-decoder", || {
            jpeg_decoder::Decoder::new(&jpeg[..]).decode().unwrap()
        });
    }

    if race.has("jwalk") {
        let root = env::temp_dir().join(format!("rayon-race-{}", process::id()));
        plant(&root, 4);
        race.time("jwalk", || {
            let paths = jwalk::WalkDir::new(&root).sort(true).into_iter();
            Vec::from_iter(
                paths.map(|it| it.unwrap().path().strip_prefix(&root).unwrap().to_owned()),
            )
        });
        fs::remove_dir_all(root).unwrap();
    }
}

/// A square of noisy gradients, with three bytes to a pixel.
fn pixels(side: u64) -> Vec<u8> {
    let byte = |n: u64| (n / 3 % side * (n % 3 + 1) / 4 + n / 3 / side / 2 + scatter(n) % 4) as u8;
    (0..side * side * 3).map(byte).collect()
}

/// A folder with five files and, above the last level, five more folders.
fn plant(folder: &Path, levels: u32) {
    fs::create_dir(folder).unwrap();
    for n in 0..5 {
        fs::write(folder.join(format!("file-{n}")), "").unwrap();
        if levels > 0 {
            plant(&folder.join(format!("folder-{n}")), levels - 1);
        }
    }
}
