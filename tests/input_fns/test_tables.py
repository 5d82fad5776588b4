import csv
import json
import shutil
from pathlib import Path

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from input_fns import DataError
from input_fns.layouts.discover import list_images
from input_fns.layouts.listing import parts_of
from tests.helpers import listed, load, picture, write_lines


def test_a_split_column_says_which_file_an_id_means():
    for split in ("train", "test"):
        Path(split).mkdir()
        picture(0).save(f"{split}/1.png")
    Path("all.csv").write_text("id,label,split\n1.png,cat,train\n1.png,dog,test\n")
    assert [Path(p).parent.name for p in list_images(Path("all.csv")).paths] == ["train", "test"]


def table(header="path,label", row="{path},{label}", before="", newline="\n", encoding="utf-8"):
    def write(rows):
        lines = [
            row.format(path=p, label=label, n=n, id=Path(p).stem, windows=p.replace("/", "\\"))
            for n, (p, label) in enumerate(rows[::-1])
        ]
        return (before + newline.join([header, *lines, ""])).encode(encoding)

    return write


TABLES = {
    "plain": table(),
    "no header": table(""),
    "semicolons": table("path;label", "{path};{label}", newline="\r\n", encoding="cp1252"),
    "Excel's Unicode text": table("path\tlabel", "{path}\t{label}", encoding="utf-16"),
    "byte-order mark": table(encoding="utf-8-sig"),
    "title": table(before="My photos, sorted\n\n"),
    "separator hint": table("path;label", "{path};{label}", before="sep=;\n"),
    "empty rows": table(newline="\n,\n\n"),
    "stray spaces": table(" Path , Label ", ' {path} , "{label}"'),
    "other names and order": table("Farbe,Datei", "{label},{path}"),
    "more columns": table("n,Class Name,note,file", "{n},{label},hello,{path}"),
    "pandas": table(",id,species", "{n},{id},{label}"),
    "Windows paths": table(row="{windows},{label}"),
    "another machine's paths": table(row="C:\\Users\\Ann\\data\\{windows},{label}"),
    "ids": table("id,breed", "{id},{label}"),
    "spaces": table("", "{path} {label}"),
    "addresses": table(row="https://example.org/bucket/{id}.png?v=2,{label}"),
}


@pytest.mark.parametrize("form", TABLES)
def test_each_form_of_table_gives_the_folders_result(form, rows, clean):
    Path("data/labels.csv").write_bytes(TABLES[form](rows))
    dataset = load("data/labels.csv")
    assert dataset.fingerprint() == clean and not dataset.unreadable


def test_kaggle_layout_with_leading_zeros_lost(rows, clean):
    for folder in ("kaggle/train", "kaggle/test"):
        Path(folder).mkdir(parents=True)
        for path, _ in rows:
            shutil.copy(
                f"data/{path}" if "train" in folder else "data/red/016.png", Path(folder, path[-7:])
            )
    lines = [f"{int(Path(path).stem)},{label}\n" for path, label in rows]
    Path("kaggle/train.csv").write_text("id,label\n" + "".join(lines))
    Path("kaggle/test.csv").write_text("id\n1\n2\n")
    Path("kaggle/sample_submission.csv").write_text("id,label\n1,red\n")
    assert load("kaggle").fingerprint() == clean


def test_typed_labels_are_merged_but_letters_are_not(rows):
    typed = ["кошка", "Кошка", "кошка.", "кошка", "a", "A", "a"]
    pairs = [(path, label) for (path, _), label in zip(rows, typed)]
    Path("data/labels.csv").write_bytes(table(encoding="cp1251")(pairs))
    assert load("data/labels.csv").classes == ("A", "a", "кошка")


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["Größe", "maçã", "45°", "Nº 5"]),
        ("cp1251", ["да", "нет"]),
        ("cp1250", ["żółw", "koń"]),
        ("cp1253", ["γάτα", "σκύλος"]),
        ("cp932", ["りんご", "猫"]),
        ("gbk", ["苹果", "香蕉"]),
        ("cp949", ["불량", "정상"]),
    ],
)
def test_labels_in_a_code_page_are_read_and_the_guess_is_named(rows, encoding, names):
    pairs = [(path, names[n % len(names)]) for n, (path, _) in enumerate(rows[:8])]
    Path("data/labels.csv").write_bytes(table(encoding=encoding)(pairs))
    listing = list_images(Path("data/labels.csv"))
    assert set(listing.labels) == set(names) and "was read as" in listing.notes[0]


def test_rows_without_a_file_or_a_label_are_listed(rows, clean):
    picture(99).save("data/extra.png")
    Path("data/labels.csv").write_bytes(table()([*rows, ("extra.png", ""), ("red/000.png", "red")]))
    dataset = load("data/labels.csv")
    assert dataset.fingerprint() == clean
    assert "no such file" in str(dataset.unreadable[0]) and "no label" in str(dataset.unreadable[1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,a,b\nred/016.png,p,q\n", "which column"),
        ("path,label\nred/016.png,x\nred/016.png,y\n", "line 3.*'y', but 'x'"),
        ("path,label\nred/016.png,x,y\n", "more cells"),
        ("path,label\nelsewhere.png,x\n", "No column"),
        ("path,label\nred/017.png,x\n016,y\n", "could be"),
        ('path,label\nred/016.png,"x\nred/017.png,y\n', "quot"),
    ],
)
def test_ambiguous_tables_are_refused(rows, text, message):
    shutil.copy("data/red/016.png", "data/blue")
    Path("data/labels.csv").write_text(text)
    with pytest.raises(DataError, match=message):
        load("data/labels.csv")


def test_folders_and_a_table_that_disagree_are_refused(rows):
    Path("data/labels.csv").write_bytes(table()([(path, "other") for path, _ in rows]))
    with pytest.raises(DataError, match="different labels.*\n.*=folder.*\n.*=label"):
        load("data")


@pytest.fixture(scope="module")
def flat_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flat")
    for number in range(20):
        (folder / f"image{number}.png").touch()
    return folder


@given(
    st.lists(
        st.from_regex(r"[a-zé]([a-z ,;|\"']{0,5}[a-zé])?", fullmatch=True), min_size=4, max_size=4
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([1, -1]),
)
def test_whatever_the_csv_module_writes_is_read_back(
    flat_folder, labels, separator, encoding, order
):
    with (flat_folder / "t.csv").open("w", encoding=encoding, newline="") as stream:
        pairs = [("file", "label"), *((f"image{n}.png", label) for n, label in enumerate(labels))]
        csv.writer(stream, delimiter=separator).writerows(pair[::order] for pair in pairs)
    assert listed(flat_folder / "t.csv", multi_label=False).labels == labels


def labelled(folder, header, cells, **hints):
    """Each row's labels, from a table whose rows have these cells after the path."""
    lines = [f"image{number}.png,{cell}" for number, cell in enumerate(cells)]
    write_lines(folder / "t.csv", [f"path,{header}", *lines])
    return [";".join(parts_of(label)) for label in listed(folder / "t.csv", **hints).labels]


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("x,y,species", ["0,10,frog", "10,10,ship", "0,20,frog", "10,20,ship"], "frog ship"),
        ("y,note", ["a,hi", "b,hi", "a,ho", "b,"], "a b"),
        ("n,name", ["0,a", "1,b", "0,a", "1,b"], "a b"),
        ("score,kind", ["0.5,a", "0.25,b", "0.5,a", "0.25,b"], "a b"),
        ("a,b,Unlabeled", ["1,0,0", "0,1,0", "1,0,0", "0,1,0"], "a b"),
        ("a,b,fold", ["1,0,0", "0,1,0", "1,0,1", "0,1,1"], "a b"),
        ("0,1", ["0,1", "1,0", "0,1", "1,0"], "1 0"),
        ("label,blurred,dark", ["a,0,1", "b,1,1", "a,1,0", "b,0,0"], "a b"),
    ],
)
def test_the_label_column_is_found(flat_folder, header, cells, expected):
    assert labelled(flat_folder, header, cells) == expected.split() * 2


@pytest.mark.parametrize("header", ["species,sex", "label,class", "size,camera"])
def test_two_plausible_columns_are_both_offered(flat_folder, header):
    cells, second = ["cat,m", "cat,f", "dog,m", "dog,f"], header.split(",")[1]
    with pytest.raises(DataError, match=f"=.* cat, dog\n  --label_column={second} +f, m"):
        labelled(flat_folder, header, cells)
    assert labelled(flat_folder, header, cells, label_column=second) == ["m", "f", "m", "f"]
    assert labelled(flat_folder, header, cells, classes=("f", "m")) == ["m", "f", "m", "f"]
    with pytest.raises(DataError, match=f"columns of .* are path, .*{second}"):
        labelled(flat_folder, header, cells, label_column="kind")


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("labels", ["a", "b", "a;b", "c; a"]),
        ("labels", ["a", "b", "b|a", "a|c"]),
        ("labels", ["a", "b", '"a, b"', "c;a"]),
        ("labels", ["a", "b", "a、b", "a、c"]),
        ("labels", ["[a]", "[b]", '"[a, b]"', '"[a, c]"']),
        ("labels", ["a", "b", "a b", "c a"]),
        ("labels", ["a", "b", '"a, b"', '"a,c"']),
        ("labels", ["['a']", "['b']", "\"['a', 'b']\"", "['a' 'c']"]),
        ("choice", ["a", "b", '"{""choices"":[""a"",""b""]}"', '"{""choices"":[""c"",""a""]}"']),
        ("a,b,c", ["1,0,0", "0,1,0", "1,1,0", "1,0,1"]),
        ("a,b,c", ["x,,", ",x,", "x,x,", "x,,x"]),
        ("a,b,c", ["True,False,False", "False,True,False", "True,True,False", "True,False,True"]),
    ],
)
def test_each_way_of_writing_several_labels(flat_folder, header, cells):
    last = cells[-1].replace("a", "b") if header == "labels" else cells[0]
    more = [*cells, last, cells[2], "c" if header == "labels" and "[" not in last else cells[1]]
    assert labelled(flat_folder, header, more)[:4] == ["a", "b", "a;b", "a;c"]


@pytest.mark.parametrize(
    "names",
    [
        ["golden retriever", "labrador retriever", "poodle", "toy poodle"],
        ["red apple", "green apple", "red pepper", "green pepper", "yellow apple", "yellow pepper"],
        ["orange", "juice", "orange juice", "ice cream", "hot dog", "apple pie"],
        ['"tench, Tinca tinca"', '"goldfish, Carassius auratus"', "hen"],
        ["no_mask", "mask", "T-shirt/top"],
        ["AA", "Aa", "aa", "AA", "Aa", "aa"],
        ["AA", *["Aa"] * 9, *["aa"] * 9],
        ["猫", "狗"],
    ],
)
def test_names_stay_whole_and_apart(flat_folder, names):
    assert labelled(flat_folder, "label", names) == [name.strip('"') for name in names]


@pytest.mark.parametrize(
    ("cells", "several"),
    [
        (["cat", "dog", "cat_dog"], ["cat", "dog", "cat;dog"]),
        (["bull", "dog", "bull dog"], ["bull", "dog", "bull;dog"]),
        (["cat;dog", "ant"], ["cat;dog", "ant"]),
        (["bird;owl", "bird;tit", "fish;cod"], ["bird;owl", "bird;tit", "cod;fish"]),
        (["fig", "fig old", "yam", "yam old"], ["fig", "fig;old", "yam", "old;yam"]),
    ],
)
def test_what_could_be_a_list_or_a_name_is_asked(flat_folder, cells, several):
    with pytest.raises(DataError, match="could be one class.*--nomulti_label.*--multi_label"):
        labelled(flat_folder, "label", cells)
    assert labelled(flat_folder, "label", cells, multi_label=True) == several
    assert labelled(flat_folder, "label", cells, multi_label=False) == cells


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [("a,b", ["1,0", "0,1", "0,0"], ["a", "b", ""]), ("tags", ["a;b", "b", ""], ["a;b", "b", ""])],
)
def test_many_images_without_a_label_are_asked_about(flat_folder, header, cells, expected):
    with pytest.raises(DataError, match="have no label.*--multi_label"):
        labelled(flat_folder, header, cells)
    assert labelled(flat_folder, header, cells, multi_label=True) == expected


def test_a_row_for_each_label_and_repeated_rows(flat_folder):
    lines = ["path,label", "image0.png,a", "image0.png,b", "image1.png,b", "image1.png,b"]
    write_lines(flat_folder / "t.csv", lines)
    listing = listed(flat_folder / "t.csv", multi_label=True)
    assert [parts_of(label) for label in listing.labels] == [["a", "b"], ["b"]]
    assert "1 row(s) of t.csv repeat others" in listing.notes[0]
    assert "Not using 18 file(s)" in listing.notes[1]


def test_names_of_splits_and_folds_are_no_labels(flat_folder):
    for names in (["train", "test"], ["fold1", "fold2"]):
        with pytest.raises(DataError, match="names of splits or folds"):
            labelled(flat_folder, "label", names * 2)


def test_a_table_beside_class_folders_gives_the_splits(rows):
    splits = ["test" if number % 4 == 0 else "train" for number in range(24)]
    write_lines("data/all.csv", ["file,phase", *(f"{p},{s}" for (p, _), s in zip(rows, splits))])
    listing = listed("data")
    assert listing.splits == splits and listing.labels == [label for _, label in rows]


def test_a_table_of_other_facts_leaves_class_folders_alone(rows, clean):
    write_lines("data/sizes.csv", ["file,width,height", *(f"{p},24,24" for p, _ in rows)])
    assert load("data").fingerprint() == clean
    assert listed("data").notes == ["Not using 1 other file(s): sizes.csv."]


def test_label_studios_full_export_and_renamed_uploads(rows, clean):
    tasks = []
    for path, label in rows:
        Path("data", path).rename(f"data/my photo ({path[-7:-4]}).png")
        image = f"/data/upload/3/0a1b2c3d-my_photo_{path[-7:-4]}.png"
        result = [{"type": "choices", "value": {"choices": [label]}}]
        tasks.append(
            {"id": len(tasks), "data": {"image": image}, "annotations": [{"result": result}]}
        )
    Path("data/export.json").write_text(json.dumps(tasks))
    assert load("data").fingerprint() == clean


def test_a_workbook_with_a_title_numbers_and_a_sheet_for_each_split(rows):
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    for name, some in (("Train", rows[::2]), ("Test", rows[1::2])):
        sheet = book.create_sheet(name)
        for cells in (["Batch 7"], [], [None, "id", "grade"]):
            sheet.append(cells)
        for path, label in some:
            sheet.append([None, int(path[-7:-4]), len(label)])
    book.save("data/labels.xlsx")
    listing = listed("data/labels.xlsx")
    assert set(listing.labels) == {"3", "4"} and listing.splits == ["train"] * 12 + ["test"] * 12


def test_a_row_of_totals_is_passed_over_and_a_stray_flag_is_named(flat_folder):
    lines = ["file,a,b", *(f"image{n}.png,{n % 2},{1 - n % 2}" for n in range(20))]
    write_lines(flat_folder / "t.csv", [*lines, "Total,10,10"])
    assert listed(flat_folder / "t.csv").labels == ["b", "a"] * 10
    write_lines(flat_folder / "t.csv", [*lines[:-1], "image19.png,#N/A,0"])
    with pytest.raises(DataError, match="line 21: a must be 0 or 1, and not '#N/A'"):
        listed(flat_folder / "t.csv")
