from skbert.datasets import load_demo


def test_six_even_classes_of_distinct_texts():
    texts, labels = load_demo(return_X_y=True)
    assert texts.is_unique
    assert labels.value_counts().tolist() == [100] * 6
    assert load_demo().equals(texts.to_frame().assign(label=labels))
