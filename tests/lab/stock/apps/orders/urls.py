from django.urls import include, path

from . import views

urlpatterns = [
    path("orders/", views.order_list, name="order-list"),
    path("checkout/", views.checkout, name="checkout"),
    path("", include("django_prometheus.urls")),
]
