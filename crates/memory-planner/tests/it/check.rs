use memory_planner::{Buffer, Violation, check};
use proptest::prelude::*;

fn buffers() -> [Buffer; 3] {
    [
        Buffer::new(0..2, 4),
        Buffer::new(1..3, 4).with_alignment(2),
        Buffer::new(2..4, 3).with_fixed_offset(0),
    ]
}

#[test]
fn buffers_may_touch_in_time_and_in_space() {
    assert_eq!(check(&buffers(), &[0, 4, 0], 8), Ok(()));
}

#[test]
fn each_kind_of_damage_is_named() {
    let outside = |buffer| Violation::OutsideArena {
        buffer,
        arena_size: 9,
    };
    let cases: [(&[u64], Violation); 6] = [
        (
            &[0, 4],
            Violation::WrongCount {
                buffers: 3,
                offsets: 2,
            },
        ),
        (&[0, 5, 0], Violation::Misaligned { buffer: 1 }),
        (&[0, 4, 1], Violation::Moved { buffer: 2 }),
        (&[0, 6, 0], outside(1)),
        (&[u64::MAX, 4, 0], outside(0)),
        (
            &[1, 4, 0],
            Violation::Overlap {
                first: 0,
                second: 1,
                time: 1,
            },
        ),
    ];
    for (offsets, violation) in cases {
        assert_eq!(check(&buffers(), offsets, 9), Err(violation));
    }
}

proptest! {
    #[test]
    fn agrees_with_marking_every_cell(
        rows in prop::collection::vec((0..6_i64, 0..4_i64, 0..4_u64, 0..10_u64), 0..7),
    ) {
        let (buffers, offsets): (Vec<_>, Vec<_>) = (rows.iter())
            .map(|&(start, length, size, offset)| (Buffer::new(start..start + length, size), offset))
            .unzip();
        let mut cells = std::collections::BTreeSet::new();
        let disjoint = rows.iter().all(|&(start, length, size, offset)| {
            (start..start + length)
                .all(|time| (offset..offset + size).all(|address| cells.insert((time, address))))
        });
        prop_assert_eq!(check(&buffers, &offsets, 16).is_ok(), disjoint);
    }
}
