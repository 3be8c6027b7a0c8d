//! Logs, and OpenTelemetry as the standard `OTEL_*` variables ask for it.

use opentelemetry::{KeyValue, global};
use opentelemetry_otlp::tonic_types::transport::ClientTlsConfig;
use opentelemetry_otlp::{MetricExporter, SpanExporter, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::EnvFilter;

use crate::environment::variable;
use crate::exit::bad_input;

pub fn start_logs(is_daemon: bool) {
    let level = if is_daemon { "warn,warmlap=info" } else { "warn" };
    let filter = EnvFilter::try_from_env("WARMLAP_LOG").unwrap_or_else(|_| format!("{level},sqlx=error").into());
    let logs =
        tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).log_internal_errors(false);
    match variable("WARMLAP_LOG_FORMAT").as_deref() {
        Some("json") => logs.json().flatten_event(true).init(),
        _ => logs.with_ansi(console::colors_enabled_stderr()).with_target(false).init(),
    }
}

enum Export {
    /// The exporter sets itself up from the variables.
    AsConfigured,
    /// Left to itself, the exporter would trust no certificate.
    GrpcOverTls,
}

/// `None` unless an endpoint or the exporter is named. The standard has these settings' words in any case.
fn export_of(signal: &str) -> anyhow::Result<Option<Export>> {
    let word = |name: &str| variable(name).map(|value| value.trim().to_lowercase());
    let otlp = |name: &str| word(&format!("OTEL_EXPORTER_OTLP_{name}"));
    let setting = |name: &str| otlp(&format!("{signal}_{name}")).or_else(|| otlp(name));
    let (is_disabled, endpoint) = (word("OTEL_SDK_DISABLED").is_some_and(|value| value == "true"), setting("ENDPOINT"));
    let exporters = word(&format!("OTEL_{signal}_EXPORTER"));
    let is_wanted = exporters.map_or(endpoint.is_some(), |names| names.split(',').any(|name| name.trim() == "otlp"));
    let is_tls = endpoint.is_some_and(|endpoint| match endpoint.split_once("://") {
        Some((scheme, _)) => scheme == "https",
        None => setting("INSECURE").is_none_or(|value| value != "true"),
    });
    match setting("PROTOCOL").as_deref() {
        _ if is_disabled || !is_wanted => Ok(None),
        Some("grpc") if is_tls => Ok(Some(Export::GrpcOverTls)),
        None | Some("http/protobuf" | "grpc") => Ok(Some(Export::AsConfigured)),
        // The exporter would fall back to a protocol that the collector may not speak.
        Some(other) => Err(bad_input(format!("OTEL_EXPORTER_OTLP_PROTOCOL is {other}; choose grpc or http/protobuf"))),
    }
}

/// Sends what is left when dropped.
pub struct Telemetry {
    pub registry: prometheus::Registry,
    traces: Option<SdkTracerProvider>,
    metrics: SdkMeterProvider,
}

impl Telemetry {
    pub fn start(service: &'static str) -> anyhow::Result<Self> {
        let mut resource =
            Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        if variable("OTEL_SERVICE_NAME").is_none()
            && variable("OTEL_RESOURCE_ATTRIBUTES").is_none_or(|all| !all.contains("service.name="))
        {
            resource = resource.with_service_name(service);
        }
        let (resource, registry) = (resource.build(), prometheus::Registry::new());

        let tls = || ClientTlsConfig::new().with_native_roots();
        let spans = export_of("TRACES")?.map(|export| match export {
            Export::AsConfigured => SpanExporter::builder().build(),
            Export::GrpcOverTls => SpanExporter::builder().with_tonic().with_tls_config(tls()).build(),
        });
        let traces = spans.transpose().map_err(bad_input)?.map(|exporter| {
            SdkTracerProvider::builder().with_resource(resource.clone()).with_batch_exporter(exporter).build()
        });
        let pushed = export_of("METRICS")?.map(|export| match export {
            Export::AsConfigured => MetricExporter::builder().build(),
            Export::GrpcOverTls => MetricExporter::builder().with_tonic().with_tls_config(tls()).build(),
        });
        let pulled = opentelemetry_prometheus::exporter().with_registry(registry.clone()).build()?;
        let mut metrics = SdkMeterProvider::builder().with_resource(resource).with_reader(pulled);
        if let Some(exporter) = pushed.transpose().map_err(bad_input)? {
            metrics = metrics.with_periodic_exporter(exporter);
        }
        let metrics = metrics.build();

        global::set_text_map_propagator(TraceContextPropagator::new());
        global::set_meter_provider(metrics.clone());
        traces.iter().cloned().for_each(global::set_tracer_provider);
        Ok(Self { registry, traces, metrics })
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        // The SDK logs its own failures.
        let shut_down = || drop((self.traces.as_ref().map(SdkTracerProvider::shutdown), self.metrics.shutdown()));
        tokio::task::block_in_place(shut_down);
    }
}
