//! Compressing one body on several workers.

use flate2::{Compress, Compression, Crc, FlushCompress};
use millpond::{Spawner, TaskError, checkpoint};
use prometheus_client::metrics::counter::Counter;

/// Pieces are compressed apart, so smaller ones would compress less well.
const PIECE_BYTES: usize = 128 << 10;

/// RFC 1952: deflate, with no name, time or operating system.
const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
/// RFC 1951: an empty block, marked as the last.
const LAST_BLOCK: [u8; 2] = [3, 0];

/// Gives one gzip member. The pieces have the running task's priority and group, and stop when it is
/// cancelled. `done` counts their bytes.
pub(crate) fn gzip(body: &[u8], level: Compression, done: &Counter) -> Result<Vec<u8>, TaskError> {
    let pieces = Vec::from_iter(body.chunks(PIECE_BYTES));
    let spawner = Spawner::current().expect("this is called from a task");
    let deflated = spawner.parallel_map(&pieces, |piece| {
        checkpoint()?;
        let blocks = deflate(piece, level);
        done.inc_by(piece.len() as u64);
        Ok::<_, TaskError>(blocks)
    })?;

    let mut member = HEADER.to_vec();
    for blocks in deflated {
        member.extend(blocks?);
    }
    let mut crc = Crc::new();
    crc.update(body);
    member.extend(LAST_BLOCK);
    member.extend(crc.sum().to_le_bytes());
    member.extend(crc.amount().to_le_bytes());
    member.shrink_to_fit();
    Ok(member)
}

/// A sync flush ends on a whole byte and leaves the stream open, so the results can be joined.
fn deflate(piece: &[u8], level: Compression) -> Vec<u8> {
    let mut blocks = Vec::with_capacity(2 * piece.len() + 1024);
    let mut stream = Compress::new(level, false);
    let status = stream.compress_vec(piece, &mut blocks, FlushCompress::Sync);
    let whole = stream.total_in() == piece.len() as u64 && blocks.len() < blocks.capacity();
    assert!(status.is_ok() && whole, "one call deflates a whole piece");
    blocks.shrink_to_fit();
    blocks
}
