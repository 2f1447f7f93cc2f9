import decode_ray


def test_the_benchmark_measures_each_row_beside_its_baseline():
    rows = decode_ray.benchmark(["signal", "actor", "step", "inference"], quick=True)
    assert [row["part"] for row in rows] == ["signal", "actor", "step", "step", "step", "inference"]
    assert all(row["ratio"] == row["baseline"] / row["value"] > 0 for row in rows)
