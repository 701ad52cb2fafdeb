from xml.etree import ElementTree

from toolformer_jax.report import charts, text

SVG = "{http://www.w3.org/2000/svg}"


def test_a_label_stays_text_and_the_same_data_gives_the_same_chart():
    label = "<script>$x$ & 中"
    series = [charts.Series(label, "on", [(1, 2), (2, 3)], [charts.Point(1, 2, (1, 3))])]
    svg = charts.plot(series, "x", "y", (0, None))
    assert label in [element.text for element in ElementTree.fromstring(svg).iter(f"{SVG}text")]
    assert svg == charts.plot(series, "x", "y", (0, None))


def test_a_table_leaves_its_cells_as_they_were_written():
    assert text.table([["", "n"], ["a", "1.50"], ["bcd", "007"]]) == "        n\na    1.50\nbcd   007"
