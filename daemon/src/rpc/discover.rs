//! `rpc.discover`: an OpenRPC document, made from the types that the methods take and give.

use cwctl_protocol::{Call, Error, VERSION, checkpoint::Create, event, run::Start};
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings, schema_for};
use serde_json::{Value, json};

/// Nothing is made until someone asks.
pub type Describe = fn(&mut SchemaGenerator) -> Value;

pub fn method<C: Call<Reply: JsonSchema> + JsonSchema>(schemas: &mut SchemaGenerator) -> Value {
    describe::<C, C::Reply>(C::METHOD, C::CHANGES_STATE, schemas)
}

fn describe<P: JsonSchema, R: JsonSchema>(
    name: &str,
    changes_state: bool,
    schemas: &mut SchemaGenerator,
) -> Value {
    let (call, result) = (P::json_schema(schemas).to_value(), schemas.subschema_for::<R>());
    let is_required = |name: &String| {
        call["required"].as_array().is_some_and(|required| required.contains(&json!(name)))
    };
    let fields = call["properties"].as_object().into_iter().flatten();
    let params = fields.map(
        |(name, schema)| json!({"name": name, "required": is_required(name), "schema": schema}),
    );
    json!({
        "name": name,
        "description": call["description"].as_str().unwrap_or_default(),
        "paramStructure": "by-name",
        "params": Vec::from_iter(params),
        "result": {"name": "result", "schema": result},
        "x-changesState": changes_state,
    })
}

/// Ends a subscription, and replies with whether there was one.
#[derive(JsonSchema)]
struct Unsubscribe {
    #[expect(dead_code)]
    subscription: String,
}

pub fn document(methods: &[Describe]) -> Value {
    let settings = SchemaSettings::draft07()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let schemas = &mut settings.into_generator();
    let mut methods = Vec::from_iter(methods.iter().map(|describe| describe(schemas)));
    let mut subscribe = describe::<event::Subscribe, String>(event::SUBSCRIBE, false, schemas);
    subscribe["x-notification"] =
        json!({"name": event::NOTIFICATION, "schema": schemas.subschema_for::<event::Event>()});
    methods.extend([subscribe, describe::<Unsubscribe, bool>(event::UNSUBSCRIBE, false, schemas)]);
    methods.sort_by_cached_key(|method| method["name"].to_string());
    let error = schemas.subschema_for::<Error>();
    json!({
        "openrpc": "1.3.2",
        "info": {"title": "cwctld", "version": VERSION},
        "methods": methods,
        "x-error": error,
        "components": {"schemas": schemas.take_definitions(true)},
        "x-files": {
            "checkpoint": schema_for!(Create),
            "request": schema_for!(Start),
            "pool": schema_for!(crate::specs::pool::Pool),
            "settings": schema_for!(crate::settings::File),
            "role": schema_for!(crate::role::FrontMatter),
        },
    })
}
