package api

import "github.com/gems-archive/gems/client"

func (s *server) routeRecipes(svc client.RecipeService) {
	watched(s, "Make", svc.Make)
	unary(s, "AddRecipe", svc.AddRecipe)
	unary(s, "Recipes", svc.Recipes)
	unary(s, "RecipeLog", svc.RecipeLog)
	watched(s, "Trial", svc.Trial)
	unary(s, "Approve", svc.Approve)
	unary(s, "Lineage", svc.Lineage)
	unary(s, "Forecast", svc.Forecast)
	watched(s, "Pin", svc.Pin)
	watched(s, "Plan", svc.Plan)
}

func (s *server) routeOfferings(svc client.OfferingService) {
	unary(s, "AddOffering", svc.AddOffering)
	unary(s, "Offerings", withoutRequest(svc.Offerings))
	unary(s, "Withdraw", svc.Withdraw)
	watched(s, "RequestResult", svc.RequestResult)
}
