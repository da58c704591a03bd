from tests.harmless.cpython import differences, run_suite


def test_the_quick_parts_give_the_same_verdicts_bare_and_recorded(namespace, klineage):
    bare, recorded = run_suite(namespace, klineage, ["os", "posix", "shutil"])

    assert list(bare.values()).count("passed") > 400
    assert differences(bare, recorded) == {}
