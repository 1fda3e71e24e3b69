import pytest

from compolab.datasets.attribute_values import encode_attributes
from compolab.errors import InputError
from compolab.tables import MAX_TEXT_BYTES, read_matrix, read_table

CLEAN = 'colour,shape,message\nred,cube,"ka mo"\nrosé,ball,"ti, mo"\n'
COLUMNS = {"colour": ["red", "rosé"], "shape": ["cube", "ball"], "message": ["ka mo", "ti, mo"]}
SAVED_BY_SPREADSHEETS = {
    "clean": CLEAN,
    "semicolons": "colour;shape;message\nred;cube;ka mo\nrosé;ball;ti, mo\n",
    "tabs": "colour\tshape\tmessage\nred\tcube\tka mo\nrosé\tball\tti, mo",
    "sep line": "sep=;\ncolour;shape;message\nred;cube;ka mo\nrosé;ball;ti, mo\n",
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "header case": CLEAN.replace("colour,shape,message", "Colour, SHAPE ,Message"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "title": "My language\n\n" + CLEAN,
    "padded title": '"Week 1; all, sorted",,\n,,\n' + CLEAN,
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "row numbers": ',colour,shape,message\n0,red,cube,ka mo\n1,rosé,ball,"ti, mo"\n',
    "repeated header": CLEAN.replace("rosé", "colour,shape,message\nrosé"),
    "decomposed accent": CLEAN.replace("é", "e\u0301"),
}


@pytest.mark.parametrize("required", [(), ("message",)])
@pytest.mark.parametrize("form", SAVED_BY_SPREADSHEETS)
def test_a_saved_spreadsheet_reads_as_the_clean_file(saved, form, required):
    assert read_table(saved(SAVED_BY_SPREADSHEETS[form]), required).columns == COLUMNS


def test_lines_count_titles_empty_rows_and_breaks_inside_cells(saved):
    assert read_table(saved('Title\na,b\n\n1,"x\ny"\n2,z\n')).lines == [4, 6]


@pytest.mark.parametrize(
    "text",
    [
        "# W\n0.9  0.1 \n0.25\t0.75",
        "\ufeff0.9, 0.1\r\n,\r\n0.25,0.75\r\n",
        "0,9;0,1\n0,25;0,75",
        "0,9\t0,1\n0,25\t0,75",
        '"0.9"\t1e-1\n.25\t.75',
    ],
)
def test_a_matrix_is_read_as_users_save_it(saved, text):
    assert read_matrix(saved(text)) == [[0.9, 0.1], [0.25, 0.75]]


def test_one_column_is_a_table(saved):
    assert read_table(saved("a\n1\n2\n")).columns == {"a": ["1", "2"]}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n\n", "is empty"),
        ("colour,message\n", "no rows"),
        ("colour,word\nred,ka\n", "no header naming 'message'"),
        ("colour,message\nred,ka\nblue\n", "line 3: expected 2 cells"),
        ("colour,message\nred,ka,mo\n", "line 2: expected 2 cells"),
        ('colour,message\nred,"ka\nblue,mo\n', "line 2: .* quotes"),
        ("colour,Colour,message\nred,red,ka\n", "line 1: two columns are named 'colour'"),
        ("colour,,message\nred,cube,ka\n", "line 1: column 2 has no name"),
        (CLEAN.encode("cp1252"), "line 3: not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("a,message\n1,2\n".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_a_bad_table_names_its_cause(saved, content, cause):
    with pytest.raises(InputError, match=cause):
        read_table(saved(content), ["message"])


def test_a_file_past_the_limit_is_refused(saved):
    path = saved(CLEAN)
    with path.open("r+b") as file:
        file.truncate(MAX_TEXT_BYTES + 1)
    with pytest.raises(InputError, match="limit of 100 MB"):
        read_table(path)


def test_values_sort_as_numbers_only_if_all_are(saved):
    table = read_table(saved("size;name\n10;10\n9,5;b\n-1;9\n10;b\n"))
    world = encode_attributes(table, ["Size", "name"])
    assert world.attributes == {"size": ("-1", "9,5", "10"), "name": ("10", "9", "b")}
    assert world.meanings.tolist() == [[2, 0], [1, 2], [0, 1], [2, 2]]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a", "line 4: 'a' is empty"), ("b", "line 4: .* '1' and '1.0'"), ("c", "no column 'c'")],
)
def test_a_bad_attribute_names_its_cause(saved, name, cause):
    with pytest.raises(InputError, match=cause):
        encode_attributes(read_table(saved("a,b\nx,1\n\n,1.0\n")), [name])


@pytest.mark.parametrize(
    ("first", "second"),
    [("red", "RED"), ("red", "red."), ("red", "ｒｅｄ"), ("1", "NaN"), ("1", "#DIV/0!")],
)
def test_a_slip_never_becomes_a_new_value(saved, first, second):
    with pytest.raises(InputError, match=f"line 3: .*{second}"):
        encode_attributes(read_table(saved(f"a\n{first}\n{second}\n")), ["a"])


def test_single_letters_keep_their_case(saved):
    assert encode_attributes(read_table(saved("x\na\nA\n")), ["x"]).attributes == {"x": ("A", "a")}
