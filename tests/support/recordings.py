"""Recorders' folders, and what a replay has made of one."""

from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import groupby

import av

from oddframe.service.store.alerts import AlertStore
from oddframe.service.store.database import Database
from oddframe.service.store.window import Window

START = datetime(2026, 5, 4, 10, tzinfo=UTC)


def named(folder, after_s, pattern="yard_%Y-%m-%d_%H-%M-%S.mp4"):
    path = folder / (START + timedelta(seconds=after_s)).strftime(pattern)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def cut_up(video, folder, every_s, **naming):
    """As a recorder does: at keyframes, with no encoding, and each file's clock starting at 0."""
    paths, number = [], 0

    def piece_of(packet):
        nonlocal number
        if packet.is_keyframe:
            number = (float((packet.pts - stream.start_time) * stream.time_base) + 1e-3) // every_s
        return number

    with av.open(str(video)) as source:
        stream = source.streams.video[0]
        for _, group in groupby((p for p in source.demux(stream) if p.size), piece_of):
            packets = list(group)
            first = packets[0].pts
            after_s = float((first - stream.start_time) * stream.time_base)
            paths.append(named(folder, after_s, **naming))
            with av.open(f"file:{paths[-1]}", "w") as piece:
                copy = piece.add_stream_from_template(stream)
                for packet in packets:
                    packet.pts, packet.dts = packet.pts - first, packet.dts - first
                    packet.stream = copy
                    piece.mux(packet)
    return paths


def stored_alerts(data_dir):
    with closing(Database(data_dir)) as database:
        return sorted(AlertStore(database).page(Window(1000))[0], key=lambda each: each.start)


def outline(data_dir):
    """Each alert's kind, label, start and end in seconds, and whether it has its video."""

    def after_s(time):
        return time and round((time - START).total_seconds(), 1)

    return [
        (each.kind, each.label, after_s(each.start), after_s(each.end), each.clip_status)
        for each in stored_alerts(data_dir)
    ]
