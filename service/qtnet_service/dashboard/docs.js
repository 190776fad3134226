// The API's manual: Swagger UI over this service's own OpenAPI document.

SwaggerUIBundle({ url: "/openapi.json", dom_id: "#manual", deepLinking: true, validatorUrl: null });
