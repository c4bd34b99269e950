"""The former name of `ServicePart`."""

from framework.service.part import ServicePart

Desk = ServicePart
