(import_statement "type" @signature) @about
(export_statement "type" @signature) @about
(ambient_declaration (declaration) @inner) @about
(expression_statement (internal_module) @inner) @about

(abstract_class_declaration name: (_) @name body: (_) @members) @class
(interface_declaration name: (_) @name body: (_) @members) @interface
(type_alias_declaration name: (_) @name) @type
(type_alias_declaration value: (object_type) @members) @about
(internal_module name: (_) @name body: (_) @members) @module
(module name: (_) @name body: (_) @members) @module

(enum_declaration name: (_) @name body: (_) @entries) @enum
(enum_body name: (_) @name @variant)
(enum_assignment name: (_) @name value: (_) @value) @variant

(class_body (decorator) @attribute)
(public_field_definition name: (_) @name) @field
(public_field_definition "static" @signature) @about
(public_field_definition value: (arrow_function)) @function
(property_signature name: (_) @name) @field

(function_signature name: (_) @name parameters: (_) @signature) @function @prototype
(method_signature name: (_) @name parameters: (_) @signature) @function @prototype
(abstract_method_signature name: (_) @name) @function
