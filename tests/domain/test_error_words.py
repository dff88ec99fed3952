import pytest

from investigator.domain.error_words import ErrorClass, hint_in, host_in, is_of_class


@pytest.mark.parametrize(
    ("error", "classes"),
    [
        ("dial tcp 10.0.0.7:8080: connect: connection refused", "refused"),
        ("connect ECONNREFUSED 10.0.0.7:5432", "refused data_store"),
        ("dial tcp: lookup payment: no such host", "dns unreachable"),
        ("getaddrinfo ENOTFOUND payment", "dns"),
        ("java.net.NoRouteToHostException: No route to host", "unreachable"),
        ("context deadline exceeded", "timeout cancelled"),
        ("payment returned 503", "connect_failed server_error"),
        ("429 Too Many Requests", "rejected"),
        ("java.lang.OutOfMemoryError: Java heap space", "memory"),
        ("OSError: [Errno 28] No space left on device", "disk"),
        ("HikariPool-1 - Connection is not available", "database data_store"),
        ("environment variable TAX_RATE is not set", "config"),
        ("started with read timeout=30", ""),
        ("password reset for 500 users", ""),
    ],
)
def test_an_error_is_of_each_class_that_its_words_name(error, classes):
    assert [name for name in ErrorClass if is_of_class(error, name)] == classes.split()


@pytest.mark.parametrize(("error", "name"), [("unexpected EOF", "refused"), ("upstream timeout", "timeout")])
def test_a_bare_word_is_enough_only_in_the_error_of_a_call(error, name):
    assert is_of_class(error, ErrorClass(name), loosely=True)
    assert not is_of_class(error, ErrorClass(name))


def test_a_full_disk_is_a_better_hint_than_the_database_that_reports_it():
    assert hint_in("OperationalError: could not extend file: No space left on device") == "disk"
    assert hint_in("connection refused") is None


def test_only_an_error_of_a_connection_names_a_host():
    assert host_in("could not connect to http://payment.shop:8080/charge") == "payment.shop"
    assert host_in("no such order at http://payment.shop:8080/charge") == ""
